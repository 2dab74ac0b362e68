// Runs an elementwise kernel over a tensor: threads, staging, parameter tables and ragged ends.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../core/parallel.hpp"
#include "../core/parameters.hpp"
#include "../core/scratch.hpp"
#include "../core/tensor.hpp"
#include "../kernels/elementwise_contract.hpp"
#include "../platform/float_state.hpp"
#include "segments.hpp"
#include "staging.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

// Runs a kernel over any number of elements, touching none outside them. It narrows `run` to each
// part in turn.
inline void run_ragged(void (*kernel)(const elementwise_run&), elementwise_run& run,
                       std::size_t in_size, std::size_t out_size) {
  const auto* const in = static_cast<const std::byte*>(run.in);
  auto* const out = static_cast<std::byte*>(run.out);
  const std::size_t position = run.position;
  const std::size_t total = run.count;
  const bool streams = run.stream;
  const auto part = [&](const std::byte* from, std::byte* to, std::size_t first, std::size_t count,
                        bool stream) {
    run.in = from + first * in_size;
    run.out = to + first * out_size;
    run.position = position + first;
    run.count = count;
    run.stream = stream;
    kernel(run);
  };
  if (total < kernel_step) {
    alignas(cache_line) std::byte padded_in[kernel_step * 4] = {};
    alignas(cache_line) std::byte padded_out[kernel_step * 4];
    std::memcpy(padded_in, in, total * in_size);
    part(padded_in, padded_out, 0, kernel_step, false);
    std::memcpy(out, padded_out, total * out_size);
    return;
  }
  // The kernel takes multiples of kernel_step elements, so the work is cut into a head, a body and
  // a tail. The body starts on a cache line of the output if that streams, and otherwise of
  // whichever side has the wider elements. The head and the tail overlap the body, and write some
  // of its values again.
  const bool by_input = in_size > out_size && !streams;
  const auto wide = reinterpret_cast<std::uintptr_t>(by_input ? in : out);
  const std::size_t wide_size = by_input ? in_size : out_size;  // 1, 2 or 4
  const bool align = total >= 16 * kernel_step && (wide & (wide_size - 1)) == 0;
  const std::size_t head = align ? (0 - wide) % cache_line >> (wide_size / 2) : 0;
  const std::size_t body = round_down(total - head, kernel_step);
  if (head != 0) part(in, out, 0, kernel_step, false);
  part(in, out, head, body, streams && align);
  if (head + body != total) part(in, out, total - kernel_step, kernel_step, false);
}

struct elementwise_job {
  elementwise_kernels kernels;
  tensor x, y;  // of one shape
  const parameters& values;
  std::size_t axis;
  code_format format;
};

// Kernels go through the elements in row-major order. If one of a job's tensors lies in memory
// across that order, it is transposed a tile at a time, to or from a buffer.
struct turned_tensor {
  static constexpr std::size_t longest_row = 4096, least_bytes = 16 << 10;

  QARITH_SETUP explicit turned_tensor(const tensor& candidate)
      : axes(candidate.dims(), candidate.layout->strides, row_major(candidate.dims()).strides,
             candidate.layout->strides),
        size(plain_size(candidate.type)),
        columns(least(axes[0].length, longest_row)) {
    if (candidate.bits() < 8 || !axes.turn_towards(0)) return;
    // Short rows that follow each other go to a kernel together. Others take a call each.
    joined = axes[1].steps[1] == columns && columns * size < 1024;
    if (!joined && columns < kernel_step) return;
    turned = &candidate;
    // An odd number of cache lines, so that the rows of a tile fall in different cache sets.
    stride = joined ? columns : (round_up(columns * size, cache_line) | cache_line) / size;
    rows = least(round_up(divide_up(least_bytes, stride), cache_line) / size, axes[1].length);
  }

  [[nodiscard]] std::size_t get_tile_bytes() const {
    return round_up(rows * stride * size, cache_line);
  }

  // Calls body(elements, buffer) on one task's share of the row-major elements. `buffer` points
  // into `tile`, which is read from the tensor beforehand if `reads`, and otherwise written to it
  // after.
  template <class Body>
  void for_each_run(std::size_t part, std::size_t parts, bool reads, std::byte* tile,
                    const Body& body) const {
    const interval tiles = share(axes.count_tiles(rows, columns), 1, part, parts);
    for (std::size_t i = tiles.begin; i < tiles.end; ++i) {
      const merged_axes::tile t = axes.tile_at(i, rows, columns);
      std::byte* const own = turned->data + t.offsets[0] * size;
      const matrix_steps steps = steps_of(axes, 0);
      if (reads) copy_matrix(tile, {stride, 1}, own, steps, t.rows, t.columns, size);
      for (std::size_t r = 0; r < (joined ? 1 : t.rows); ++r) {
        const std::size_t first = t.offsets[1] + r * axes[1].steps[1];
        body(interval{first, first + (joined ? t.rows : 1) * t.columns}, tile + r * stride * size);
      }
      if (!reads) copy_matrix(own, steps, tile, {stride, 1}, t.rows, t.columns, size);
    }
  }

  merged_axes axes;                // of the tensor, and of the row-major order
  const tensor* turned = nullptr;  // null if it need not be, or cannot be
  std::size_t size, columns, rows = 0, stride = 0;
  bool joined = false;
};

// A table is spread out to an entry for each element only if it then has at most so many.
inline constexpr std::size_t max_spread = 2048;

// The bytes of a thread's arrays, each a multiple of a cache line. There are four of `table`.
struct elementwise_memory {
  QARITH_INLINE elementwise_memory(const elementwise_job& job, const segmenter& segments)
      : table(
            round_up(4 * (job.values.count == 1 ? 0 : most(segments.longest_period(), max_spread)) +
                         4 * (table_padding + 32),
                     cache_line)),
        spare_in(is_plain(job.x) ? 0 : staging_chunk * 4),
        spare_out(is_plain(job.y) ? 0 : staging_chunk * 4) {}

  [[nodiscard]] std::size_t total() const { return 4 * table + spare_in + spare_out; }

  std::size_t table, spare_in, spare_out;
};

// One thread's share of a job.
class elementwise_worker {
 public:
  QARITH_INLINE elementwise_worker(const elementwise_job& job, const segmenter& segments,
                                   const elementwise_memory& sizes, std::byte* memory)
      : job_(job), segments_(segments) {
    if (memory == nullptr) return;  // run_workers makes one such worker to measure its memory
    spare_in_ = memory + 4 * sizes.table;
    spare_out_ = spare_in_ + sizes.spare_in;
    // The table's arrays start at the same offset within a cache line as the tensor with the wider
    // elements. When run_ragged aligns its accesses to that tensor, loads of a table that has an
    // entry for each element are then aligned too.
    const tensor& wide = job.x.bits() > job.y.bits() ? job.x : job.y;
    memory += round_down(reinterpret_cast<std::uintptr_t>(wide.data) % cache_line, sizeof(float));
    run_.table = {reinterpret_cast<float*>(memory),
                  reinterpret_cast<std::int32_t*>(memory + sizes.table),
                  reinterpret_cast<float*>(memory + 2 * sizes.table),
                  reinterpret_cast<float*>(memory + 3 * sizes.table), 0};
    run_.format = job.format;
  }

  // A buffer that is not null holds these elements of x or of y, in place of the tensor.
  [[gnu::noinline]] void run(interval elements, std::byte* x_buffer = nullptr,
                             std::byte* y_buffer = nullptr) {
    const std::size_t total_bytes =
        job_.y.size() * (plain_size(job_.x.type) + plain_size(job_.y.type));
    const bool streams = y_buffer == nullptr && is_plain(job_.y) && total_bytes >= streaming_bytes;
    for (std::size_t first = elements.begin, count = 0; first < elements.end; first += count) {
      count = elements.end - first;
      const auto locate = [&](const tensor& t, std::byte* buffer) {
        return buffer != nullptr ? buffer + (first - elements.begin) * plain_size(t.type)
                                 : in_place(t, first, count);
      };
      std::byte* const out = locate(job_.y, y_buffer);
      const std::byte* in = locate(job_.x, x_buffer);
      const auto read = job_.kernels.read;
      const auto write = job_.kernels.write;
      if (in == nullptr)
        in = (read != nullptr ? read : read_plain)(job_.x, first, count, spare_in_);
      run_plain(in, out != nullptr ? out : spare_out_, {first, first + count}, streams);
      if (out == nullptr)
        (write != nullptr ? write : write_plain)(job_.y, first, count, spare_out_);
    }
  }

 private:
  // With this many bytes in and out, the output would leave the cache before anything read it.
  static constexpr std::size_t streaming_bytes = std::size_t{32} << 20;

  static constexpr std::size_t short_period = 256;

  void run_plain(const std::byte* in, std::byte* out, interval elements, bool stream) {
    const std::size_t in_size = plain_size(job_.x.type);
    const std::size_t out_size = plain_size(job_.y.type);
    for (std::size_t e = elements.begin; e < elements.end;) {
      const segment s = segments_.at(e);
      if (s.first != first_entry_) fill_table(s);
      const std::size_t done = e - elements.begin;
      const std::size_t count = least(s.end, elements.end) - e;
      run_.in = in + done * in_size;
      run_.out = out + done * out_size;
      run_.count = count;
      run_.position = e - s.begin;
      run_.stream = stream;
      run_ragged(job_.kernels.run, run_, in_size, out_size);
      e += count;
    }
  }

  // The period of the table for a segment. Kernels need 1 or at least kernel_step, so a short
  // period is doubled. With an entry for each element, doubling goes on towards a multiple of 16,
  // which keeps the loads of the table aligned.
  static std::size_t table_period(std::size_t period, std::size_t repeat) {
    if (period == 1) return 1;
    std::size_t longer = period;
    while (longer < kernel_step || (repeat == 1 && longer % 16 != 0 && longer < short_period)) {
      longer *= 2;
    }
    return longer;
  }

  void fill_table(const segment& s) {
    first_entry_ = s.first;
    // If each entry serves only a few elements and the cycle of entries repeats often, it is faster
    // to spread the table out, with a copy of the entry for each element.
    const std::size_t cycle = s.period * s.repeat;
    const bool spread = s.period > 1 && s.repeat < kernel_step && cycle <= max_spread &&
                        (s.end - s.begin) / 16 >= cycle;
    const std::size_t copies = spread ? s.repeat : 1;
    run_.repeat = spread ? 1 : s.repeat;
    const std::size_t period = table_period(s.period * copies, run_.repeat);
    parameter_table& table = run_.table;
    table.period = period;
    const std::size_t length = period == 1 ? 16 : round_up(period + table_padding, 16);
    fill_cyclically(table.scales, length, job_.values.scales, s, copies);
    fill_cyclically(table.zero_points, length, job_.values.zero_points, s, copies);
    if (job_.kernels.derive != nullptr) job_.kernels.derive(table, length, job_.format);
  }

  // Fills a table with `copies` of each of the segment's 4-byte entries, over and over.
  [[gnu::noinline]] void fill_cyclically(void* table, std::size_t length, const void* entries,
                                         const segment& s, std::size_t copies) const {
    auto* const to = static_cast<std::byte*>(table);
    if (segments_.spreads()) {
      segments_.spread(s, entries, to);
      return repeat_bytes(to, s.period * 4, length * 4);
    }
    const std::byte* const from = static_cast<const std::byte*>(entries) + s.first * 4;
    if (s.period == 1) copies = length;
    if (copies == 1) std::memcpy(to, from, s.period * 4);
    for (std::size_t i = 0, period = s.period; copies > 1 && i < period; ++i) {
      // Writing four at a time may overshoot. The entries that follow overwrite the excess.
      const auto four = portable::broadcast<portable::u32v>(from + i * 4);
      portable::store(to + i * copies * 4, four);
      for (std::size_t j = 4; j < copies; j += 4) portable::store(to + (i * copies + j) * 4, four);
    }
    repeat_bytes(to, s.period * copies * 4, length * 4);
  }

  const elementwise_job& job_;
  const segmenter& segments_;
  elementwise_run run_;                 // its table and format last from one segment to the next
  std::size_t first_entry_ = SIZE_MAX;  // of the segment that the table was filled for
  std::byte* spare_in_;
  std::byte* spare_out_;
};

// `turn` is null, or says how one of the tensors is transposed.
[[gnu::noinline]] inline void run_in_order(const elementwise_job& job, const turned_tensor* turn,
                                           const context& ctx) {
  const std::size_t size = job.x.size();
  const segmenter segments(job.x.dims(), job.axis, job.values.block_size, job.values.count, true);
  // Threads divide the tensor at whole chunks or lines. If two of them could then write the same
  // byte of packed codes, one does all of it.
  const bool shares_bytes =
      job.y.bits() < 8 &&
      (!job.y.layout->dense || (turn != nullptr && turn->axes[0].length % 4 != 0));
  const std::size_t parts =
      shares_bytes ? 1 : count_parts(ctx, static_cast<double>(size), elements_worth_a_thread);
  const elementwise_memory sizes(job, segments);
  const std::size_t thread_bytes = sizes.total() + (turn != nullptr ? turn->get_tile_bytes() : 0);
  const scratch memory(ctx, scratch_use::threads, parts * thread_bytes);
  run_parts(ctx, parts, [&](std::size_t part) {
    std::byte* const own = memory.data() + part * thread_bytes;
    elementwise_worker worker(job, segments, sizes, own);
    const default_float_state state;
    if (turn == nullptr) return worker.run(share(size, staging_chunk, part, parts));
    const bool reads = turn->turned == &job.x;
    turn->for_each_run(part, parts, reads, own + sizes.total(),
                       [&](interval elements, std::byte* buffer) {
                         worker.run(elements, reads ? buffer : nullptr, reads ? nullptr : buffer);
                       });
  });
}

// The bytes that gather_entries needs.
inline std::size_t count_gathered_bytes(const layout& entries) {
  return entries.dense ? 0 : entries.size * 8;
}

// `values` with its entries in the row-major order of `entries`, which is a strided view of them.
QARITH_SETUP inline parameters gather_entries(parameters values, const layout& entries,
                                              std::byte* memory) {
  if (entries.dense) return values;
  values.count = entries.size;
  const auto gather = [&](const void* array, std::byte* to) {
    return read_plain({static_cast<std::byte*>(const_cast<void*>(array)), dtype::int32, &entries},
                      0, values.count, to);
  };
  values.scales = reinterpret_cast<const float*>(gather(values.scales, memory));
  values.zero_points =
      reinterpret_cast<const std::int32_t*>(gather(values.zero_points, memory + values.count * 4));
  return values;
}

// Puts the axes in the order of one tensor's memory, and transposes the other if it needs that.
QARITH_SETUP inline void run_reordered(const elementwise_job& given, const context& ctx) {
  // Narrow elements are the quicker to transpose, but packed codes cannot be.
  const bool x_leads =
      given.y.bits() >= 8 && (given.x.bits() < 8 || given.x.bits() > given.y.bits());
  const axis_order order(*(x_leads ? given.x : given.y).layout);
  const layout x = order(*given.x.layout);
  const layout y = order(*given.y.layout);
  const layout entries =
      entries_in_order(order, given.x.dims(), given.axis, given.values.block_size);
  const scratch memory(ctx, scratch_use::results, count_gathered_bytes(entries));
  const parameters values = gather_entries(given.values, entries, memory.data());
  const elementwise_job job{
      given.kernels, {given.x.data, given.x.type, &x}, {given.y.data, given.y.type, &y},
      values,        order.place_of(given.axis),       given.format};
  const turned_tensor turn(x_leads ? job.y : job.x);
  run_in_order(job, turn.turned != nullptr ? &turn : nullptr, ctx);
}

inline void run_elementwise(const elementwise_job& job, const context& ctx) {
  if (job.x.size() == 0) return;
  if (job.x.layout->dense && job.y.layout->dense) return run_in_order(job, nullptr, ctx);
  run_reordered(job, ctx);
}

}  // namespace qarith::detail::inline QARITH_BUILD
QARITH_SIMPLE_END
