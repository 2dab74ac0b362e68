// Which scale each element of a flattened tensor uses.
#pragma once

#include <cstddef>
#include <cstring>

#include "../core/axes.hpp"
#include "../core/memory.hpp"
#include "../core/parameters.hpp"
#include "copy.hpp"

QARITH_SIMPLE_BEGIN
namespace qarith::detail::inline QARITH_BUILD {

// A stretch of elements whose entries follow one pattern: element e in [begin, end) uses entry
//   first + ((e - begin) / repeat) % period.
struct segment {
  std::size_t begin, end;
  std::size_t first, period, repeat;
};

// Where the entries of a blocked encoding lie, seen with its tensor's axes in another order. Those
// of other encodings stay as they are, and get a dense layout.
QARITH_SETUP inline layout entries_in_order(const axis_order& order, const shape& dims,
                                            std::size_t axis, std::size_t block_size) {
  return block_size == 0 ? layout{} : order(row_major(blocked_shape(dims, axis, block_size)));
}

// Cuts a non-empty tensor into segments. It sees the tensor as [outer, extent, inner], with the
// encoding's axis in the middle.
//
// Blocks that do not fill their rows, or that lie across short rows, would make short segments. If
// `spreads` allows it, their entries are then spread out: repeated so that each copy serves equally
// many adjacent elements. The whole tensor is one pattern again, whose entries are those copies.
class segmenter {
 public:
  segmenter(const shape& dims, std::size_t axis, std::size_t block_size, std::size_t entries,
            bool spreads = false)
      : block_(block_size), entries_(entries) {
    for (std::size_t i = 0; i < dims.rank(); ++i) {
      total_ *= dims[i];
      if (i == axis) extent_ = dims[i];
      if (i > axis) inner_ *= dims[i];
    }
    block_ = least(block_, extent_);
    if (!spreads || block_ == 0 || entries_ == 1 || (inner_ == 1 && extent_ % block_ == 0)) return;
    const std::size_t each = inner_ == 1 ? common_divisor(extent_, block_) : 1;
    if ((inner_ == 1 ? extent_ : block_ * inner_) / each <= 128) spread_ = each;
  }

  // The segment that holds element e.
  [[nodiscard, gnu::noinline]] segment at(std::size_t e) const {
    if (entries_ == 1) return {0, total_, 0, 1, total_};
    const segment s = widest(e);
    const bool cycles = s.end - s.begin > s.period * s.repeat;
    // A long run of elements with one entry becomes a segment of its own, for which the kernels are
    // fastest. The run must be longer in a large tensor, because starting a segment costs more when
    // the data streams from memory.
    if (s.repeat >= (total_ < (1 << 22) ? 2048 : 65536)) return narrowed(s, e, 1);
    // A long table of entries is worth building whole only if the segment cycles through it more
    // than once. Otherwise, or if it is too long, it is built a piece at a time.
    return s.period > (cycles ? max_period : piece) ? narrowed(s, e, piece) : s;
  }

  // No segment has a longer period.
  [[nodiscard]] std::size_t longest_period() const {
    return entries_ == 1 ? 1 : least(widest(0).period, max_period);
  }

  [[nodiscard]] bool spreads() const { return spread_ != 0; }

  // Writes the entries of a segment where they are spread out, from an array of the real ones.
  [[gnu::noinline]] void spread(const segment& s, const void* entries, void* to) const {
    const std::size_t blocks = divide_up(extent_, block_);
    const std::size_t line = s.first * spread_ / inner_;
    std::size_t i = s.first * spread_ % inner_;
    std::size_t k = line % extent_;
    std::size_t block_end = least(round_down(k, block_) + block_, extent_);
    const auto* from = static_cast<const std::byte*>(entries) +
                       (line / extent_ * blocks + k / block_) * inner_ * 4;
    for (std::size_t done = 0, count = 0; done < s.period; done += count) {
      std::byte* const next = static_cast<std::byte*>(to) + done * 4;
      if (inner_ == 1) {
        for (count = 0; k != block_end && done + count != s.period; k += spread_)
          std::memcpy(next + 4 * count++, from, 4);
      } else if (i != 0 || s.period - done < inner_) {  // part of a line of entries
        count = least(inner_ - i, s.period - done);
        std::memcpy(next, from + i * 4, count * 4);
        i = 0;
        ++k;
      } else {
        const std::size_t copies = least(block_end - k, (s.period - done) / inner_);
        copy_pieces(next, inner_ * 4, from, 0, copies, inner_ * 4);
        count = copies * inner_;
        k += copies;
      }
      if (k != block_end) continue;
      from += inner_ * 4;
      if (k == extent_) k = 0;
      block_end = least(k + block_, extent_);
    }
  }

 private:
  static constexpr std::size_t piece = 1024, max_period = 65536;

  [[nodiscard]] segment widest(std::size_t e) const {
    if (block_ == 0) return {0, total_, 0, extent_, inner_};
    if (spreads()) return {0, total_, 0, total_ / spread_, spread_};
    if (inner_ == 1 && extent_ % block_ == 0) return {0, total_, 0, entries_, block_};
    const std::size_t blocks = divide_up(extent_, block_);
    const std::size_t outer_stride = extent_ * inner_;
    const std::size_t outer = e / outer_stride;
    const std::size_t start = outer * outer_stride;
    if (inner_ == 1) return {start, start + outer_stride, outer * blocks, blocks, block_};
    const std::size_t block = (e - start) / (block_ * inner_);
    const std::size_t begin = start + block * block_ * inner_;
    return {begin, least(begin + block_ * inner_, start + outer_stride),
            (outer * blocks + block) * inner_, inner_, 1};
  }

  // The part of s that holds element e, lies within one cycle, and uses at most `entries` entries.
  static segment narrowed(const segment& s, std::size_t e, std::size_t entries) {
    const std::size_t run = (e - s.begin) / s.repeat;
    const std::size_t entry = round_down(run % s.period, entries);
    const std::size_t count = least(entries, s.period - entry);
    const std::size_t begin = s.begin + (round_down(run, s.period) + entry) * s.repeat;
    return {begin, least(begin + count * s.repeat, s.end), s.first + entry, count, s.repeat};
  }

  std::size_t total_ = 1, extent_ = 1, inner_ = 1;
  std::size_t block_, entries_;
  std::size_t spread_ = 0;  // the elements that each copy of an entry serves, if entries are spread
};

}  // namespace qarith::detail::inline QARITH_BUILD
QARITH_SIMPLE_END
