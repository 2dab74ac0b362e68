// Quantizes floats to GGUF's blocks. Each lane of a vector works on a block of its own column, and
// only with operations that round the same way everywhere, so the bytes depend on nothing else.
//
// A block of 32 takes its scale straight from its range. In a block of 256, each sub-block tries
// several grids, fits a line to the codes of each by least squares, and keeps the best line. The
// largest of those set the block's halves. Each sub-block then tries the integers on either side of
// its line, and keeps those with the least squared error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../convert/staging.hpp"
#include "../platform/float_state.hpp"
#include "gguf.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// A vector of floats whose every operation rounds once.
struct exact_lanes {
  using f32v = portable::f32v;
  using i32v = portable::i32v;
  using self = exact_lanes;

  QARITH_INLINE static self of(std::int32_t n) {
    return {portable::to_float(portable::splat<i32v>(n))};
  }
  [[nodiscard]] QARITH_INLINE i32v bits() const { return portable::as<i32v>(v); }

  QARITH_INLINE friend self operator-(self a) { return {-a.v}; }
  QARITH_INLINE friend self operator+(self a, self b) { return {portable::add(a.v, b.v)}; }
  QARITH_INLINE friend self operator-(self a, self b) { return a + -b; }
  QARITH_INLINE friend self operator*(self a, self b) { return {portable::multiply(a.v, b.v)}; }
  QARITH_INLINE friend self operator/(self a, self b) { return {portable::divide(a.v, b.v)}; }
  QARITH_INLINE friend self higher(self a, self b) { return {portable::greater(a.v, b.v)}; }
  QARITH_INLINE friend self lower(self a, self b) { return {portable::lesser(a.v, b.v)}; }
  // A mask, which is clear for NaN.
  QARITH_INLINE friend i32v operator<(self a, self b) { return higher(b - a, self{}).bits() > 0; }
  QARITH_INLINE friend self where(i32v mask, self a, self b) {
    return {portable::as<f32v>((mask & a.bits()) | (~mask & b.bits()))};
  }

  f32v v;
};

QARITH_IF_USED
class gguf_quantizer {
 public:
  using real = exact_lanes;
  using i32v = portable::i32v;
  static constexpr std::size_t longest = 256;

  explicit gguf_quantizer(const gguf_facts& f)
      : f_(f),
        part_(f.form.sub_size != 0 ? f.form.sub_size : f.block_size),
        offsets_(f.form.offsets != offset_kind::none),
        top_((1 << f.form.bits) - 1 - f.form.zero_point),
        low_(real::of(f.form.bits == 8 ? -127 : -f.form.zero_point)),
        high_(real::of(top_)) {}

  // Writes one block for each lane, with a byte in each element of `out`. Returns a mask of the
  // lanes that cannot be quantized.
  i32v quantize(const real* x, i32v* out) {
    i32v widest = {};
    for (std::size_t i = 0; i < f_.block_size; ++i)
      widest = portable::lane_max(widest, x[i].bits() & INT32_MAX);
    refused_ = widest >= (127 + 30) << 23;  // no half can scale a code to 2^30
    f_.form.sub_size == 0 ? quantize_small(x, out) : quantize_large(x, out);
    return refused_;
  }

 private:
  // A code q stands for scale * q + offset.
  struct line {
    real scale, offset;
  };
  struct choice {
    line best;
    real error;

    void consider(const line& other, real its_error) {
      const i32v better = its_error < error;
      best = {where(better, other.scale, best.scale), where(better, other.offset, best.offset)};
      error = where(better, its_error, error);
    }
  };

  QARITH_INLINE static real magic() { return real::of(3 << 22); }  // adding it rounds to an integer
  QARITH_INLINE static real nearest(real x, real low, real high) {
    return lower(higher(x, low), high) + magic() - magic();
  }
  QARITH_INLINE static i32v integer(real whole) {
    return (whole + magic()).bits() - magic().bits();
  }
  // 0 for a value that is far below the least half.
  QARITH_INLINE static real inverse(real x) {
    return where((x.bits() & INT32_MAX) > (127 - 60) << 23, real::of(1) / x, real{});
  }
  QARITH_INLINE static real larger_magnitude(real a, real b) {
    return where((b.bits() & INT32_MAX) > (a.bits() & INT32_MAX), b, a);
  }

  // Stores x as a half, the nearest or else the next away from 0, and returns that.
  real store_half(real x, bool away, i32v* out) {
    i32v wide = x.bits();
    for (std::size_t i = 0; i < portable::lanes; ++i) {
      const std::uint32_t size = static_cast<std::uint32_t>(wide[i]) & ~sign_bit;
      std::uint32_t half = narrowed_magnitude(least(size, infinity_bits), float16_fields);
      if (away && half < float16_fields.largest && widened_bits(half, float16_fields) < size)
        ++half;
      if (half > float16_fields.largest) {
        refused_[i] = -1;
        half = 0;
      }
      if (half != 0 && wide[i] < 0) half |= float16_fields.sign();
      out[0][i] = static_cast<std::int32_t>(half);
      out[1][i] = static_cast<std::int32_t>(half >> 8);
      wide[i] = static_cast<std::int32_t>(widened_bits(half, float16_fields));
    }
    return {portable::as<portable::f32v>(wide)};
  }

  // The least and the greatest value.
  void find_range(const real* x, real& bottom, real& top) const {
    bottom = top = x[0];
    for (std::size_t i = 1; i < part_; ++i) {
      bottom = lower(x[i], bottom);
      top = higher(x[i], top);
    }
  }

  // As they are stored: unsigned, except with 8 bits.
  void find_codes(const real* x, const line& l, i32v* codes) const {
    const real factor = inverse(l.scale);
    const std::int32_t zero = f_.form.bits == 8 ? 0 : f_.form.zero_point;
    for (std::size_t i = 0; i < part_; ++i)
      codes[i] = integer(nearest((x[i] - l.offset) * factor, low_, high_)) + zero;
  }

  [[nodiscard]] real squared_error(const real* x, const line& l) const {
    const real factor = inverse(l.scale);
    real sum = {};
    for (std::size_t i = 0; i < part_; ++i) {
      const real above = x[i] - l.offset;
      const real miss = nearest(above * factor, low_, high_) * l.scale - above;
      sum = sum + miss * miss;
    }
    return sum;
  }

  // Offers the line that best fits the codes which `grid` gives. Its error leaves out the sum of
  // x^2, which all share. Its offset is never positive, since a block's minima are subtracted.
  void try_grid(const real* x, real sum_x, const line& grid, choice& c) const {
    const real factor = inverse(grid.scale);
    real sum_q = {}, sum_qq = {}, sum_xq = {};
    for (std::size_t i = 0; i < part_; ++i) {
      const real q = nearest((x[i] - grid.offset) * factor, low_, high_);
      sum_q = sum_q + q;
      sum_qq = sum_qq + q * q;
      sum_xq = sum_xq + x[i] * q;
    }
    real offset = {};
    if (offsets_) {
      const real spread = real::of(32) * sum_qq - sum_q * sum_q;
      offset =
          where(real{} < spread, (sum_qq * sum_x - sum_q * sum_xq) / spread, sum_x / real::of(32));
      offset = lower(offset, real{});
    }
    const real scale = (sum_xq - offset * sum_q) * inverse(sum_qq);
    c.consider({scale, offset}, -(scale * sum_xq + offset * sum_x));
  }

  [[nodiscard]] line search(const real* x) const {
    real bottom, top, sum = {};
    find_range(x, bottom, top);
    for (std::size_t i = 0; offsets_ && i < part_; ++i) sum = sum + x[i];
    choice c{line{}, real{}};
    if (!offsets_) {
      // The value of largest magnitude goes to, or near, the least code.
      const real peak = larger_magnitude(bottom, top) * real::of(-2);
      for (std::int32_t halves = 2 * top_ + 3; halves >= 2 * top_ - 8; --halves)
        try_grid(x, sum, {peak / real::of(halves), real{}}, c);
      return c.best;
    }
    // Each end of the grid lies some tenths of a step inside the range, or outside it.
    bottom = lower(bottom, real{});
    for (std::int32_t under = -4; under <= 5; under += 3) {
      for (std::int32_t over = -4; over <= 5; over += 3) {
        const real tenth = (top - bottom) / real::of(10 * top_ + under + over);
        try_grid(x, sum, {tenth * real::of(10), bottom + tenth * real::of(under)}, c);
      }
    }
    for (int again = 0; again < 2; ++again) try_grid(x, sum, line(c.best), c);
    return c.best;
  }

  void quantize_small(const real* x, i32v* out) {
    real bottom, top;
    find_range(x, bottom, top);
    line l = {};
    if (offsets_) {
      l = {store_half((top - bottom) / high_, false, out), store_half(bottom, false, out + 2)};
    } else {
      const real peak = f_.form.bits == 8 ? -higher(top, -bottom) : larger_magnitude(bottom, top);
      l.scale = store_half(peak / low_, false, out);
    }
    out += offsets_ ? 4 : 2;
    if (f_.form.bits == 8) return find_codes(x, l, out);
    i32v q[32];
    find_codes(x, l, q);
    for (std::size_t i = 0; f_.form.bits == 5 && i < 32; i += 8) *out++ = gather(q + i, 1, 4, 1);
    for (std::size_t i = 0; i < 16; ++i) out[i] = gather(q + i, 16, 0, 4);
  }

  void quantize_large(const real* x, i32v* out) {
    const std::size_t count = longest / part_;
    line lines[16];
    real peak = {}, deepest = {};
    for (std::size_t j = 0; j < count; ++j) {
      lines[j] = search(x + j * part_);
      peak = larger_magnitude(peak, lines[j].scale);
      deepest = lower(lines[j].offset, deepest);
    }
    const real least_sub = real::of(offsets_ ? 0 : -128), most_sub = real::of(offsets_ ? 63 : 127);
    const real unit = offsets_ ? store_half(peak / most_sub, true, out)
                               : store_half(peak / least_sub, true, out + 208);
    const real drop = offsets_ ? -store_half(-deepest / most_sub, true, out + 2) : real{};
    const real half = real::of(1) / real::of(2);
    i32v q[longest], subs[16], minima[16];
    for (std::size_t j = 0; j < count; ++j, x += part_) {
      const real wanted = lines[j].scale * inverse(unit);
      choice c{line{}, real::of(1 << 30) * real::of(1 << 30) * real::of(1 << 30)};
      const real sides[] = {-half, half};  // nvcc refuses an initializer_list of vectors
      for (const real side : sides) {
        const real sub = nearest(wanted + side, least_sub, most_sub);
        // The offset moves against the scale, so that the middle of the grid stays in place.
        const real offset = lines[j].offset + (lines[j].scale - unit * sub) * high_ * half;
        for (int i = 0; i < (offsets_ ? 2 : 1); ++i) {
          const real minimum =
              nearest(offset * inverse(drop) + (i == 0 ? -half : half), real{}, most_sub);
          c.consider({sub, minimum}, squared_error(x, {unit * sub, drop * minimum}));
        }
      }
      subs[j] = integer(c.best.scale);
      minima[j] = integer(c.best.offset);
      find_codes(x, {unit * c.best.scale, drop * c.best.offset}, q + j * part_);
    }
    offsets_ ? write_with_minima(q, subs, minima, out + 4) : write_q6_k(q, subs, out);
  }

  // A byte of fields, lowest first: `bits` bits, from bit `first` on, of codes that are `step`
  // apart.
  QARITH_INLINE static i32v gather(const i32v* q, std::size_t step, int first, int bits) {
    i32v byte = {};
    for (int at = 0; at < 8; at += bits)
      byte |= (q[static_cast<std::size_t>(at / bits) * step] >> first &
               portable::splat<i32v>((1 << bits) - 1))
              << at;
    return byte;
  }

  void write_with_minima(const i32v* q, const i32v* subs, const i32v* minima, i32v* out) const {
    for (std::size_t j = 0; j < 4; ++j) {
      out[j] = subs[j] | subs[j + 4] >> 4 << 6;
      out[j + 4] = minima[j] | minima[j + 4] >> 4 << 6;
      out[j + 8] = (subs[j + 4] & 15) | minima[j + 4] << 4;
    }
    out += 12;
    for (std::size_t i = 0; f_.form.bits == 5 && i < 32; ++i) *out++ = gather(q + i, 32, 4, 1);
    for (std::size_t i = 0; i < 128; ++i) out[i] = gather(q + i / 32 * 64 + i % 32, 32, 0, 4);
  }

  static void write_q6_k(const i32v* q, const i32v* subs, i32v* out) {
    for (std::size_t i = 0; i < 128; ++i) out[i] = gather(q + i / 64 * 128 + i % 64, 64, 0, 4);
    for (std::size_t i = 0; i < 64; ++i) out[128 + i] = gather(q + i / 32 * 128 + i % 32, 32, 4, 2);
    for (std::size_t j = 0; j < 16; ++j) out[192 + j] = subs[j];
  }

  const gguf_facts& f_;
  std::size_t part_;  // the codes that share a line
  bool offsets_;
  std::int32_t top_;
  real low_, high_;  // the codes, less their zero point
  i32v refused_ = {};
};

// `rows` is [N, K]. Writes the blocks of its rows `mine`, and returns the first block that cannot
// be quantized, counted from the start of the file, or SIZE_MAX.
template <class Unused>
std::size_t quantize_gguf_rows(const gguf_facts& f, const tensor& rows, interval mine,
                               std::uint8_t* file) {
  using namespace portable;
  constexpr std::size_t piece = gguf_quantizer<Unused>::longest;
  const default_float_state state;
  const std::size_t k = rows.dims()[1], bytes = f.block_bytes;
  gguf_quantizer<Unused> quantizer(f);
  std::size_t fault = SIZE_MAX;
  float spare[lanes][piece];
  exact_lanes x[piece];
  i32v out[piece];
  // Sixteen rows at a time, since those share their cache lines in row-major [K, N] weights.
  for (std::size_t band = mine.begin; band < mine.end; band += panel_columns) {
    for (std::size_t first = 0; first < k; first += piece) {
      const std::size_t length = least(piece, k - first);
      for (std::size_t row = band; row < least(band + panel_columns, mine.end); row += lanes) {
        const std::size_t count = least(lanes, mine.end - row);
        const float* from[lanes];
        for (std::size_t j = 0; j < lanes; ++j)
          from[j] =
              j < count ? read_floats(rows, (row + j) * k + first, length, spare[j]) : from[0];
        for (std::size_t i = 0; i < length; ++i) {
          const auto at = [&](std::size_t j) { return load<std::int32_t>(from[j] + i); };
          x[i].v = as<f32v>(i32v{at(0), at(1), at(2), at(3)});
        }
        for (std::size_t i = 0; i < length; i += f.block_size) {
          const i32v refused = quantizer.quantize(x + i, out);
          for (std::size_t j = 0; j < count; ++j) {
            const std::size_t block = ((row + j) * k + first + i) / f.block_size;
            if (refused[j] != 0) fault = least(fault, block);
            std::uint8_t* const to = file + block * bytes;
            for (std::size_t b = 0; b < bytes; ++b) to[b] = static_cast<std::uint8_t>(out[b][j]);
          }
        }
      }
    }
  }
  return fault;
}

// The facts of a type, once `w` is known to be a [K, N] matrix that fits it.
QARITH_IF_USED
QARITH_SETUP const gguf_facts& checked_gguf(const char* operation, gguf_type type,
                                            const tensor& w) {
  if (w.rank() != 2) fail(operation, {"the weights have shape ", w.dims().dims(), ", not [K, N]"});
  return checked_gguf(operation, type, w.dims()[0], w.dims()[1]);
}

// The bytes of a GGUF tensor, from [K, N] weights.
template <class Unused>
buffer<std::uint8_t> make_gguf_bytes(const char* operation, const gguf_facts& f, const tensor& w,
                                     const context& ctx) {
  const std::size_t k = w.dims()[0], n = w.dims()[1];
  const layout swapped = transposed_layout(*w.layout);
  const tensor rows{w.data, w.type, &swapped};
  buffer<std::uint8_t> file = make_buffer<std::uint8_t>(f.bytes(k, n));
  if (w.size() == 0) return file;
  const std::size_t parts =
      count_parts(ctx, static_cast<double>(w.size()), elements_worth_a_thread / 16);
  const buffer<std::size_t> faults = make_buffer<std::size_t>(parts);
  run_parts(ctx, parts, [&](std::size_t part) {
    faults[part] =
        quantize_gguf_rows<Unused>(f, rows, share(n, portable::lanes, part, parts), file.get());
  });
  for (std::size_t part = 0; part < parts; ++part) {
    if (faults[part] == SIZE_MAX) continue;
    const std::size_t first = faults[part] * f.block_size;
    float spare[gguf_quantizer<Unused>::longest];
    const float* const values = read_floats(rows, first, f.block_size, spare);
    for (std::size_t i = 0; i < f.block_size; ++i) {
      if (is_finite(values[i])) continue;
      fail(operation, {"weight [", first % k + i, ", ", first / k, "] is ",
                       is_nan(values[i]) ? "NaN" : "infinite"});
    }
    fail(operation, {"block ", first % k / f.block_size, " of output ", first / k,
                     " is too large for ", f.name, ": its scale or offset overflows a half"});
  }
  return file;
}

}  // namespace qarith::detail::inline QARITH_BUILD
