// A convolution in which each output channel reads one input channel.
//
// The kernel treats a row of output pixels as one run of codes, with each tap as a run that lines
// up with it. So the input of a strip is first copied into planes that have the padding written
// out, and that hold only every stride-th pixel. Wide pixels under 3 x 3 windows are not
// copied: the kernel gets a list of their addresses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../convert/staging.hpp"
#include "../core/parallel.hpp"
#include "../kernels/conv_contract.hpp"
#include "../platform/float_state.hpp"
#include "../product/parts.hpp"
#include "../product/product.hpp"
#include "image.hpp"

namespace qarith::detail::inline QARITH_BUILD {

constexpr std::size_t padded_channels(std::size_t channels) {
  std::size_t padded = 1;
  while (padded < least(channels, 16)) padded *= 2;
  return round_up(channels, padded);
}

constexpr std::size_t depthwise_table_bytes(std::size_t channels, std::size_t taps) {
  return depthwise_rows(taps) * 4 * quarter_row_bytes(padded_channels(channels));
}

// `centred` is w - zw, as [channels][taps]. Only an int32 bias goes in the table.
QARITH_IF_USED
QARITH_SETUP depthwise_table fill_depthwise_table(std::byte* memory, const std::int16_t* centred,
                                                  const float* scales, std::size_t scale_step,
                                                  const bias_values& bias, std::size_t channels,
                                                  std::size_t taps) {
  depthwise_table table{memory, padded_channels(channels), taps, true};
  std::memset(memory, 0, depthwise_table_bytes(channels, taps));
  const std::size_t quarter = quarter_row_bytes(table.channels);
  for (std::size_t place = 0; place < quarter; ++place) {
    const std::size_t c = place % table.channels;
    if (c >= channels) continue;
    const auto put = [&](std::size_t row, std::size_t byte, auto value) {
      const std::size_t at = (4 * row + place / 4 % 4) * quarter + place / 16 * 16 + place % 4 * 4;
      std::memcpy(memory + at + byte, &value, sizeof value);
    };
    std::int32_t sum = 0;
    for (std::size_t t = 0; t < taps; ++t) {
      const std::int16_t weight = centred[c * taps + t];
      sum += weight;
      table.fits_bytes = table.fits_bytes && weight >= INT8_MIN && weight <= INT8_MAX;
      put(first_weight_row + t / 2, t % 2 * 2, weight);
      put(first_quad_row(taps) + t / 4, t % 4, static_cast<std::int8_t>(weight));
      const int digits[2] = {((weight + 8) & 15) - 8, (weight + 8) >> 4};
      for (std::size_t d = 0; taps == 9 && d < 2; ++d) {
        const std::size_t part = 4 * (first_digit_row(taps) + t / 2) + place / 8 % 2 * 2 + d;
        memory[part * quarter + place / 16 * 16 + place % 8 * 2 + t % 2] =
            static_cast<std::byte>(digits[d]);
      }
    }
    put(sums_row, 0, sum);
    put(scales_row, 0, scales[c * scale_step]);
    if (bias.type == dtype::int32)
      put(bias_row, 0, static_cast<const std::int32_t*>(bias.data)[c * bias.step]);
  }
  return table;
}

// How the taps along one axis share planes. Those whose distance is a multiple of the stride read
// the same pixels, for outputs that are `shift` apart.
struct shared_planes {
  shared_planes(const window_axis& a, std::size_t outputs) {
    while (period < a.kernel && period * a.dilation % a.stride != 0) ++period;
    shift = period < a.kernel ? period * a.dilation / a.stride : 0;
    // Taps so far apart have no pixels in common.
    if (shift > outputs) period = a.kernel;
    extra = (a.kernel - 1) / period * shift;
  }

  std::size_t period = 1;  // tap t reads plane t % period, from (t / period) * shift on
  std::size_t shift;
  std::size_t extra;  // pixels that a plane has beyond the outputs
};

// Runs one batch. Its accumulators go to `out`, unless `codes` is given: the kernel then
// requantizes them itself, straight into y.
QARITH_IF_USED
class depthwise_run {
 public:
  depthwise_run(const product& p, const image_batch& x, const window& w,
                const depthwise_table& table, const conv_kernels& kernels, const epilogue& out,
                const code_output* codes)
      : p_(p),
        x_(x),
        w_(w),
        table_(table),
        kernels_(kernels),
        out_(out),
        codes_(codes),
        width_(even_share(w.axes[2].output, most((8 << 10) / table.channels, 16))),
        height_(
            even_share(w.axes[1].output,
                       most((24 << 10) / (width_ * table.channels) / count_strided_planes(w), 4))),
        down_(w.axes[1], height_),
        across_(w.axes[2], width_),
        pitch_((width_ + across_.extra) * table.channels),
        plane_bytes_((height_ + down_.extra) * pitch_),
        indirect_(can_read_in_place()) {}

  void run(const context& ctx) const {
    const std::size_t lines = x_.images * w_.axes[0].output * w_.axes[1].output;
    const std::size_t work = x_.images * pixel_count(w_) * table_.channels;
    const std::size_t parts =
        count_parts(ctx, static_cast<double>(work) * static_cast<double>(table_.taps + 4), 2e5);
    const auto make = [&](arena& memory) { return lay_out(memory); };
    run_workers(ctx, parts, make, [&](const memory_of_thread& memory, std::size_t part) {
      const default_float_state state;
      // Threads share out the lines of all the images or, if those are too few, the width.
      interval mine{0, lines};
      interval columns{0, w_.axes[2].output};
      interval& cut = lines >= 2 * parts ? mine : columns;
      cut = share(cut.end, 1, part, parts);
      std::size_t begun = SIZE_MAX;
      for (std::size_t line = mine.begin; line < mine.end;) {
        const std::size_t plane = line / w_.axes[1].output;
        const std::size_t top = line % w_.axes[1].output;
        const std::size_t image = plane / w_.axes[0].output;
        const interval rows{top,
                            top + least(least(height_, w_.axes[1].output - top), mine.end - line)};
        if (codes_ == nullptr && begun != image)
          out_.begin({image, {}, {0, p_.n}, {}}, memory.epilogue);
        begun = image;
        for (std::size_t j = columns.begin; j < columns.end; j += width_) {
          run_strip({image, plane % w_.axes[0].output, rows, {j, least(j + width_, columns.end)}},
                    memory);
        }
        line += rows.size();
      }
    });
  }

 private:
  struct strip {
    std::size_t image, z;
    interval rows, columns;
  };
  struct memory_of_thread {
    const std::uint8_t** taps;
    std::uint8_t* planes;
    std::int32_t* results;
    std::byte* epilogue;
  };

  // The product of the two strides, up to 4. Each is clamped first, since it may be near SIZE_MAX.
  static std::size_t count_strided_planes(const window& w) {
    return least(least(w.axes[1].stride, 4) * least(w.axes[2].stride, 4), 4);
  }
  static std::size_t even_share(std::size_t total, std::size_t limit) {
    return divide_up(total, divide_up(total, limit));
  }
  [[nodiscard]] std::size_t result_stride() const {
    return round_up(width_ * table_.channels, cache_line);
  }

  [[nodiscard]] bool can_read_in_place() const {
    const auto& [deep, down, across] = w_.axes;
    return codes_ != nullptr && x_.type == dtype::uint8 && x_.channels == table_.channels &&
           x_.channels >= cache_line && deep.kernel == 1 && down.kernel == 3 &&
           across.kernel == 3 && across.dilation == 1 &&
           // A ragged last vector costs more than the copy does at a stride of 1.
           (across.stride == 2 || (across.stride == 1 && x_.channels % cache_line == 0));
  }
  [[nodiscard]] std::size_t addresses_in_row(std::size_t outputs) const {
    return 3 * ((outputs - 1) * w_.axes[2].stride + 3);
  }

  memory_of_thread lay_out(arena& memory) const {
    const std::size_t planes = w_.axes[0].kernel * down_.period * across_.period;
    return {
        memory.take<const std::uint8_t*>(indirect_ ? height_ * addresses_in_row(width_)
                                                   : round_up(table_.taps, 4)),
        memory.take<std::uint8_t>(indirect_ ? table_.channels : planes * plane_bytes_ + cache_line),
        memory.take<std::int32_t>(height_ * result_stride() + cache_line),
        memory.take<std::byte>(out_.scratch_bytes({width_, p_.n, p_.k, width_}))};
  }

  void run_strip(const strip& s, const memory_of_thread& memory) const {
    std::int32_t zero_point = 0;
    read_zero_points(p_, p_.a_parameters, s.image, 0, 0, 1, 0, &zero_point);
    const auto padding = static_cast<std::uint8_t>(zero_point);
    indirect_ ? list_pixels(s, padding, memory) : fill_planes(s, padding, memory);
    const std::size_t line = w_.axes[2].output;
    const std::size_t first_pixel =
        (s.z * w_.axes[1].output + s.rows.begin) * line + s.columns.begin;
    depthwise_strip job{
        memory.taps,
        indirect_ ? addresses_in_row(s.columns.size()) : pitch_,
        s.rows.size(),
        s.columns.size() * table_.channels,
        zero_point + sign_shift(x_.type, false),
        memory.results,
        result_stride(),
        p_.a_parameters.scales[p_.offset(p_.a_parameters.scale_strides, s.image, 0, 0)],
        {}};
    if (codes_ == nullptr) {
      kernels_.depthwise_to_accumulators(job, table_);
      for (std::size_t r = 0; r < job.rows; ++r) {
        const std::size_t first = first_pixel + r * line;
        // nvcc cannot compile this call unless the type is named.
        out_.finish(region{s.image, {first, first + s.columns.size()}, {0, p_.n}, {}},
                    {memory.results + r * job.out_stride, table_.channels}, memory.epilogue);
      }
      return;
    }
    job.codes = *codes_;
    if (indirect_) job.window_step = 3 * w_.axes[2].stride;
    std::byte* const y = p_.y.data + p_.offset(p_.y.strides, s.image, first_pixel, 0);
    const std::size_t pixel = p_.y.strides.row;
    const bool in_place = pixel == table_.channels && p_.n == pixel;
    if (in_place) {
      job.out = y;
      job.out_stride = line * pixel;
    }
    kernels_.depthwise_to_codes(job, table_);
    const auto* const results = reinterpret_cast<const std::byte*>(memory.results);
    for (std::size_t r = 0; !in_place && r < job.rows; ++r) {
      for (std::size_t j = 0; j < s.columns.size(); ++j) {
        copy_strided(y + (r * line + j) * pixel, 1,
                     results + r * job.out_stride + j * table_.channels, 1, p_.n, 1);
      }
    }
  }

  // The list that depthwise_strip describes. The only plane is one pixel of padding.
  void list_pixels(const strip& s, std::uint8_t padding, const memory_of_thread& memory) const {
    const auto [deep, down, across] = w_.axes;
    const auto* const image =
        reinterpret_cast<const std::uint8_t*>(x_.data) + s.image * x_.image_stride;
    std::memset(memory.planes, padding, table_.channels);
    const std::size_t count = addresses_in_row(s.columns.size());
    // Places before the image wrap round, and so are beyond it too.
    const std::size_t at_z = s.z * deep.stride - deep.pad_before;
    for (std::size_t r = 0; r < s.rows.size(); ++r) {
      for (std::size_t y = 0; y < 3; ++y) {
        const std::size_t at_y =
            (s.rows.begin + r) * down.stride + y * down.dilation - down.pad_before;
        const std::size_t present = at_z < deep.input && at_y < down.input ? across.input : 0;
        const std::size_t row = at_z * x_.strides[0] + at_y * x_.strides[1];
        std::size_t at_x = s.columns.begin * across.stride - across.pad_before;
        for (std::size_t i = y; i < count; i += 3, ++at_x) {
          memory.taps[r * count + i] =
              at_x < present ? image + (row + at_x * x_.strides[2]) : memory.planes;
        }
      }
    }
  }

  void fill_planes(const strip& s, std::uint8_t padding, const memory_of_thread& memory) const {
    const auto& [deep, down, across] = w_.axes;
    const auto* const image =
        reinterpret_cast<const std::uint8_t*>(x_.data) + s.image * x_.image_stride;
    std::uint8_t* plane = memory.planes;
    for (std::size_t z = 0; z < deep.kernel; ++z) {
      // Places before the image wrap round, and so are beyond it too.
      const std::size_t at_z = s.z * deep.stride + z * deep.dilation - deep.pad_before;
      for (std::size_t y = 0; y < down_.period; ++y) {
        for (std::size_t t = 0; t < across_.period; ++t, plane += plane_bytes_) {
          window_axis longer = across;
          longer.output = s.columns.end + across_.extra;
          interval inside = outputs_inside(longer, t);
          inside = {most(inside.begin, s.columns.begin), most(inside.end, s.columns.begin)};
          const std::size_t at_x =
              inside.begin * across.stride + t * across.dilation - across.pad_before;
          for (std::size_t r = 0; r < s.rows.size() + down_.extra; ++r) {
            const std::size_t at_y =
                (s.rows.begin + r) * down.stride + y * down.dilation - down.pad_before;
            const bool present = at_z < deep.input && at_y < down.input && inside.size() != 0;
            fill_row(
                present ? image + at_z * x_.strides[0] + at_y * x_.strides[1] + at_x * x_.strides[2]
                        : nullptr,
                present ? interval{inside.begin - s.columns.begin, inside.end - s.columns.begin}
                        : interval{},
                s.columns.size() + across_.extra, padding, plane + r * pitch_);
          }
          for (std::size_t i = y; i < down.kernel; i += down_.period) {
            for (std::size_t j = t; j < across.kernel; j += across_.period) {
              memory.taps[(z * down.kernel + i) * across.kernel + j] =
                  plane + i / down_.period * down_.shift * pitch_ +
                  j / across_.period * across_.shift * table_.channels;
            }
          }
        }
      }
    }
    for (std::size_t t = table_.taps; t % 4 != 0; ++t) memory.taps[t] = memory.planes;
    if (x_.type == dtype::int8) make_unsigned(memory.planes, plane);
  }

  // One row of a plane, of so many pixels. Those that are `inside` come from the image.
  void fill_row(const std::uint8_t* from, interval inside, std::size_t pixels, std::uint8_t padding,
                std::uint8_t* to) const {
    const std::size_t channels = table_.channels;
    const std::size_t step = w_.axes[2].stride * x_.strides[2];
    if (inside.begin != 0) std::memset(to, padding, inside.begin * channels);
    std::uint8_t* const first = to + inside.begin * channels;
    if (x_.channels != p_.n) {
      // Each input channel serves several output channels.
      const std::size_t copies = p_.n / x_.channels;
      for (std::size_t i = 0; i < inside.size(); ++i) {
        for (std::size_t c = 0; c < p_.n; ++c)
          first[i * channels + c] = from[i * step + c / copies];
      }
    } else if (inside.size() != 0 && step == channels && x_.channels == channels) {
      std::memcpy(first, from, inside.size() * channels);
    } else if (inside.size() != 0) {
      kernels_.copy_run({from, step, x_.channels, first, channels, inside.size(),
                         reinterpret_cast<const std::uint8_t*>(x_.readable_end)});
    }
    if (inside.end != pixels)
      std::memset(to + inside.end * channels, padding, (pixels - inside.end) * channels);
  }

  // It may run on to the end of a cache line.
  static void make_unsigned(std::uint8_t* codes, const std::uint8_t* end) {
    for (; codes < end; codes += cache_line) {
      for (std::size_t i = 0; i < cache_line; ++i) codes[i] ^= 0x80;
    }
  }

  const product& p_;
  const image_batch& x_;
  const window& w_;
  const depthwise_table& table_;
  const conv_kernels& kernels_;
  const epilogue& out_;
  const code_output* codes_;
  std::size_t width_, height_;  // of a strip, in output pixels
  shared_planes down_, across_;
  std::size_t pitch_, plane_bytes_;
  bool indirect_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
