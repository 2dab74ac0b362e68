// The source of rows for a convolution as a product. A row is one output pixel's window, tap by
// tap, with the channels of each tap together. Only one strip of them exists at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../../conv/image.hpp"
#include "../../kernels/conv_contract.hpp"
#include "../parts.hpp"
#include "../product.hpp"

namespace qarith::detail::inline QARITH_BUILD {

QARITH_IF_USED
class window_rows final : public row_source {
 public:
  // `x` has just the channels of one group. Its zero points are bound to the product as a's.
  // If `kernels` are given, it packs the rows for them where that saves a copy.
  window_rows(const product& p, const image_batch& x, const window& w, run_copier copy,
              const gemm_kernels* kernels)
      : p_(p), x_(x), w_(w), copy_(copy), kernels_(kernels) {
    cost = 48;
  }

  [[nodiscard]] std::size_t scratch_bytes(const tiling& sizes) const override {
    arena memory;
    lay_out(memory, sizes.rows);
    return memory.used();
  }

  lhs_rows fetch(const region& strip, std::byte* scratch) const override {
    arena memory(scratch);
    packed_rows out = lay_out(memory, strip.rows.size());
    std::int32_t zero_point = 0;
    read_zero_points(p_, p_.a_parameters, strip.batch, 0, 0, 1, 0, &zero_point);
    // Whole windows are copied for the first slice of K, and stay for the others.
    if (strip.depth.begin == 0) copy_windows(strip, out, static_cast<std::uint8_t>(zero_point));
    if (kernels_ == nullptr || kernels_->arranges_any_rows || strip.depth.size() != p_.k) {
      return {out.codes + strip.depth.begin,
              x_.type,
              out.stride,
              1,
              zero_point,
              nullptr,
              nullptr,
              nullptr,
              true};
    }
    const std::int32_t shift = sign_shift(x_.type, kernels_->signed_rows);
    kernels_->pack_rows(
        {out.codes, out.rows, p_.k, out.stride, 1, static_cast<std::uint8_t>(shift)}, out);
    return {out.codes,
            kernels_->signed_rows ? dtype::int8 : dtype::uint8,
            out.stride,
            1,
            zero_point + shift,
            nullptr,
            out.sums};
  }

 private:
  packed_rows lay_out(arena& memory, std::size_t rows) const {
    packed_rows out = lay_out_rows(memory, rows, p_.k + run_overshoot);
    out.depth = p_.k;
    return out;
  }

  // Takes the strip a stretch at a time: pixels of one output line that have the same taps inside.
  void copy_windows(const region& strip, const packed_rows& out, std::uint8_t padding) const {
    const window_axis& across = w_.axes[2];
    const std::size_t whole_end = outputs_inside(across, across.kernel - 1).end;
    // Batches may have been folded into rows, so lines are counted through all the images.
    const std::size_t first = strip.batch * p_.m + strip.rows.begin;
    std::size_t line = first / across.output;
    std::size_t column = first % across.output;
    for (std::size_t row = 0; row < out.rows; ++line, column = 0) {
      const std::size_t plane = line / w_.axes[1].output;
      const std::size_t image = plane / w_.axes[0].output;
      const place at{image, plane % w_.axes[0].output, line % w_.axes[1].output};
      while (column < across.output && row < out.rows) {
        const interval inside = taps_inside(across, column);
        const std::size_t count =
            inside.size() == across.kernel ? least(whole_end - column, out.rows - row) : 1;
        copy_stretch(at, {column, column + count}, inside, out.codes + row * out.stride, out.stride,
                     padding);
        column += count;
        row += count;
      }
    }
  }

  struct place {
    std::size_t image, z, y;
  };

  // Runs are written in order, since each may spoil the start of the next.
  void copy_stretch(const place& at, interval columns, interval inside, std::uint8_t* to,
                    std::size_t stride, std::uint8_t padding) const {
    const auto& [deep, down, across] = w_.axes;
    const interval inside_z = taps_inside(deep, at.z);
    const interval inside_y = taps_inside(down, at.y);
    const std::size_t channels = x_.channels;
    std::size_t done = 0;  // codes of each row
    const auto pad_to = [&](std::size_t end) {
      for (std::size_t i = 0; done != end && i < columns.size(); ++i) {
        std::memset(to + i * stride + done, padding, end - done);
      }
    };
    const auto offset = [&](std::size_t axis, std::size_t output, std::size_t tap) {
      const window_axis& a = w_.axes[axis];
      return (output * a.stride + tap * a.dilation - a.pad_before) * x_.strides[axis];
    };
    // Taps that are adjacent in memory make one run.
    const std::size_t taps_in_run = across.dilation * x_.strides[2] == channels ? inside.size() : 1;
    const auto* const image =
        reinterpret_cast<const std::uint8_t*>(x_.data) + at.image * x_.image_stride;
    for (std::size_t z = inside_z.begin; z < inside_z.end; ++z) {
      for (std::size_t y = inside_y.begin; y < inside_y.end; ++y) {
        for (std::size_t t = inside.begin; t < inside.end; t += taps_in_run) {
          const std::size_t start = ((z * down.kernel + y) * across.kernel + t) * channels;
          pad_to(start);
          copy_({image + offset(0, at.z, z) + offset(1, at.y, y) + offset(2, columns.begin, t),
                 across.stride * x_.strides[2], taps_in_run * channels, to + start, stride,
                 columns.size(), reinterpret_cast<const std::uint8_t*>(x_.readable_end)});
          done = start + taps_in_run * channels;
        }
      }
    }
    pad_to(p_.k);
  }

  const product& p_;
  const image_batch& x_;
  const window& w_;
  run_copier copy_;
  const gemm_kernels* kernels_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
