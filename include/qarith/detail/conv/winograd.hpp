// A 3 x 3 convolution at stride 1 by Winograd's transform, as a source of rows and a weight format
// for the driver. docs/convolution.md says why it is exact.
//
// The product's rows are output pixels, as for any convolution. A strip is whole lines of squares,
// each line four rows of the image, so its pixels follow each other in y.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../kernels/conv_contract.hpp"
#include "../product/formats/packed_panels.hpp"
#include "../product/parts.hpp"
#include "../product/product.hpp"
#include "image.hpp"

namespace qarith::detail {

// The transformed weights follow this in memory, as [group][pass][point][panels].
struct alignas(cache_line) winograd_weights {
  // The channels are taken in passes, so that no pass has an accumulator of 2^25 or more.
  std::size_t passes, pass_channels;
  std::size_t bytes;  // of all this
};

inline namespace QARITH_BUILD {

inline bool is_winograd_applicable(const window& w, std::size_t inputs) {
  for (const window_axis& a : {w.axes[1], w.axes[2]}) {
    if (a.kernel != 3 || a.stride != 1 || a.dilation != 1) return false;
  }
  return w.axes[0].input == 1 && w.axes[0].output == 1 && w.axes[0].kernel == 1 &&
         w.axes[0].pad_before == 0 && inputs >= winograd_channel_step &&
         9 * inputs <= always_safe_depth;
}

// Whether the transform is estimated to be faster for a group of so many channels. If the weights
// would be transformed for just so many images, that counts too; 0 means that they are kept.
inline bool winograd_pays(const window& w, std::size_t inputs, std::size_t outputs,
                          double pair_cost, std::size_t only_images) {
  if (!is_winograd_applicable(w, inputs)) return false;
  // The unit is an 8-bit product. The other numbers are fitted to timings.
  const auto squares = static_cast<double>(divide_up(w.axes[1].output, square_side) *
                                           divide_up(w.axes[2].output, square_side));
  const auto c = static_cast<double>(round_up(inputs, winograd_channel_step));
  const auto n = static_cast<double>(round_up(outputs, panel_columns));
  // The weights are eight times as large, and reading them takes as long as ten squares do.
  const double products = most(squares, 10) * patch_points * c * n * pair_cost;
  const double transforms =
      squares * (350 * c + 500 * n) +
      (only_images != 0 ? 8000 * c * n / static_cast<double>(only_images) : 0);
  return products + transforms < static_cast<double>(pixel_count(w)) * 9 * c * (n + 16);
}

inline std::size_t winograd_point_bytes(const winograd_weights& u, std::size_t outputs) {
  return round_up(outputs, panel_columns) * u.pass_channels * sizeof(std::int16_t);
}

// `centred` is w - zw, as [groups * outputs][3][3][inputs].
[[gnu::noinline]] inline winograd_weights plan_passes(const std::int16_t* centred,
                                                      std::size_t groups, std::size_t outputs,
                                                      std::size_t inputs) {
  // No code is more than 255 from its zero point, so 255 * sum |w - zw| bounds an accumulator.
  winograd_weights u{};
  const auto too_large = [&] {
    for (std::size_t m = 0; m < groups * outputs; ++m) {
      for (std::size_t first = 0; first < inputs; first += u.pass_channels) {
        std::int32_t total = 0;
        for (std::size_t tap = 0; tap < 9; ++tap) {
          const std::int16_t* const row = centred + (m * 9 + tap) * inputs;
          for (std::size_t c = first; c < least(first + u.pass_channels, inputs); ++c) {
            total += most<std::int32_t>(row[c], -row[c]);
          }
        }
        if (255 * total >= 1 << 25) return true;
      }
    }
    return false;
  };
  do {
    u.pass_channels = round_up(divide_up(inputs, ++u.passes), winograd_channel_step);
  } while (too_large());
  u.passes = divide_up(inputs, u.pass_channels);
  u.bytes = sizeof u + groups * u.passes * patch_points * winograd_point_bytes(u, outputs);
  return u;
}

// Fills the u.bytes of `memory`.
QARITH_IF_USED
[[gnu::noinline]] const winograd_weights* transform_weights(const winograd_weights& u,
                                                            const std::int16_t* centred,
                                                            std::size_t groups, std::size_t outputs,
                                                            std::size_t inputs, std::byte* memory) {
  const std::size_t point_bytes = winograd_point_bytes(u, outputs);
  // One line of a panel at a time: a pair of input channels for each of 16 output channels.
  using line = std::int16_t[2 * panel_columns];
  const auto transform = [](const line& g0, const line& g1, const line& g2, line* v,
                            std::size_t step) {
    line a, b, c;  // NOLINT(readability-isolate-declaration): copies, which cannot overlap v
    std::memcpy(a, g0, sizeof a);
    std::memcpy(b, g1, sizeof b);
    std::memcpy(c, g2, sizeof c);
    constexpr int matrix[6][3] = {{1, 0, 0}, {1, 1, 1},  {1, -1, 1},
                                  {1, 2, 4}, {1, -2, 4}, {0, 0, 1}};
    QARITH_UNROLL for (std::size_t i = 0; i < 6; ++i) {
      for (std::size_t x = 0; x < 2 * panel_columns; ++x) {
        v[i * step][x] = static_cast<std::int16_t>(matrix[i][0] * a[x] + matrix[i][1] * b[x] +
                                                   matrix[i][2] * c[x]);
      }
    }
  };
  const std::size_t point_lines = point_bytes / sizeof(line);
  for (std::size_t pass = 0; pass < groups * u.passes; ++pass) {
    line* to = reinterpret_cast<line*>(memory + sizeof u) + pass * patch_points * point_lines;
    const std::int16_t* const group = centred + pass / u.passes * outputs * 9 * inputs;
    const std::size_t first = pass % u.passes * u.pass_channels;
    for (std::size_t column = 0; column < outputs; column += panel_columns) {
      for (std::size_t c = first; c < first + u.pass_channels; c += 2, ++to) {
        line g[9] = {};
        for (std::size_t j = 0; c < inputs && j < least(panel_columns, outputs - column); ++j) {
          for (std::size_t tap = 0; tap < 9; ++tap) {
            const std::int16_t* const pair = group + ((column + j) * 9 + tap) * inputs + c;
            g[tap][2 * j] = pair[0];
            if (c + 1 < inputs) g[tap][2 * j + 1] = pair[1];
          }
        }
        line half[6 * 3];
        for (std::size_t j = 0; j < 3; ++j) transform(g[j], g[3 + j], g[6 + j], half + j, 3);
        for (std::size_t i = 0; i < 6; ++i) {
          transform(half[3 * i], half[3 * i + 1], half[3 * i + 2], to + 6 * i * point_lines,
                    point_lines);
        }
      }
    }
  }
  // nvcc cannot compile a placement new here, and units for older CPUs would share the wide stores
  // of std::construct_at.
  return static_cast<const winograd_weights*>(std::memcpy(memory, &u, sizeof u));
}

// How a strip's transformed patches lie: [point][square][channel], as int16.
struct patch_layout {
  patch_layout(const window& w, const winograd_weights& u)
      : width(w.axes[2].output),
        line_squares(divide_up(width, square_side)),
        square_stride(round_up(u.passes * u.pass_channels, 32)) {}

  [[nodiscard]] std::size_t squares_in(std::size_t pixels) const {
    return divide_up(pixels, square_side * width) * line_squares;
  }
  // An odd number of cache lines, so that the 36 points fall in different cache sets.
  [[nodiscard]] std::size_t point_stride(std::size_t squares) const {
    return squares * square_stride | 32;
  }

  std::size_t width, line_squares, square_stride;
};

QARITH_IF_USED
class winograd_rows final : public row_source {
 public:
  winograd_rows(const product& p, const image_batch& x, const window& w,
                const patch_layout& patches, const winograd_kernels& kernels)
      : p_(p), x_(x), w_(w), patches_(patches), kernels_(kernels) {
    cost = 8;
  }

  [[nodiscard]] std::size_t scratch_bytes(const tiling& sizes) const override {
    return 2 * (patches_.square_stride +
                patch_points * patches_.point_stride(patches_.squares_in(sizes.rows)));
  }

  lhs_rows fetch(const region& strip, std::byte* scratch) const override {
    std::int32_t zero_point = 0;
    read_zero_points(p_, p_.a_parameters, strip.batch, 0, 0, 1, 0, &zero_point);
    auto* const padding = reinterpret_cast<std::uint8_t*>(scratch);
    std::memset(padding, zero_point, x_.channels);
    auto* const out = reinterpret_cast<std::int16_t*>(scratch) + patches_.square_stride;
    const std::size_t squares = patches_.squares_in(strip.rows.size());
    const std::int32_t shift = sign_shift(x_.type, false);
    input_patch patch{{},
                      x_.channels,
                      static_cast<std::uint8_t>(shift),
                      zero_point + shift,
                      out,
                      patches_.point_stride(squares)};
    const auto* const image =
        reinterpret_cast<const std::uint8_t*>(x_.data) + strip.batch * x_.image_stride;
    const window_axis& down = w_.axes[1];
    const window_axis& across = w_.axes[2];
    for (std::size_t top = strip.rows.begin / patches_.width; top * patches_.width < strip.rows.end;
         top += square_side) {
      for (std::size_t left = 0; left < patches_.width; left += square_side) {
        // Places before the image wrap round, and so are beyond it too.
        for (std::size_t i = 0; i < patch_side; ++i) {
          const std::size_t y = top + i - down.pad_before;
          const std::size_t columns = y < down.input ? across.input : 0;
          QARITH_UNROLL for (std::size_t j = 0; j < patch_side; ++j) {
            const std::size_t column = left + j - across.pad_before;
            patch.pixels[patch_side * i + j] =
                column < columns ? image + y * x_.strides[1] + column * x_.strides[2] : padding;
          }
        }
        kernels_.transform_input(patch);
        patch.out += patches_.square_stride;
      }
    }
    return {out, dtype::int16, patches_.square_stride, 1};
  }

 private:
  const product& p_;
  const image_batch& x_;
  const window& w_;
  const patch_layout& patches_;
  const winograd_kernels& kernels_;
};

QARITH_IF_USED
class winograd_format final : public weight_format {
 public:
  winograd_format(const product_shape& p, const winograd_weights& u, std::size_t group,
                  const patch_layout& patches, const winograd_kernels& kernels, double byte_cost)
      : u_(u),
        point_bytes_(winograd_point_bytes(u, p.n)),
        codes_(reinterpret_cast<const std::uint8_t*>(&u + 1) +
               group * u.passes * patch_points * point_bytes_),
        patches_(patches),
        kernels_(kernels) {
    tile_rows = square_side * patches.width;
    // Weights that the second-level cache does not hold are fetched again for every strip.
    const bool cached = u.passes * patch_points * point_bytes_ <= (std::size_t{320} << 10);
    const std::size_t all_lines = divide_up(p.m, tile_rows);
    const std::size_t wanted = divide_up(cached ? 12 : most_squares, patches.line_squares);
    const std::size_t lines = divide_up(all_lines, divide_up(all_lines, wanted));
    const std::size_t rows = lines * tile_rows;
    sizes = {rows, least(p.n, slab_columns), p.k, rows};
    column_step = panel_columns;
    product_cost = byte_cost * kernels.pair_cost / 4;
    column_cost = 48 * product_cost;
    point_stride_ = least(patches.squares_in(rows), most_squares) * slab_columns + panel_columns;
  }

  [[nodiscard]] std::size_t scratch_bytes() const override {
    return patch_points * point_stride_ * sizeof(std::int32_t);
  }

  // The band is the whole strip.
  void multiply(const lhs_rows& a, const region& band, const sum_tile& out,
                std::byte* scratch) const override {
    const std::size_t squares = patches_.squares_in(band.rows.size());
    const std::size_t at_once = divide_up(squares, divide_up(squares, most_squares));
    const std::size_t height = band.rows.size() / patches_.width;
    auto* const point_sums = reinterpret_cast<std::int32_t*>(scratch);
    for (std::size_t first = 0; first < squares; first += at_once) {
      const std::size_t count = least(at_once, squares - first);
      for (std::size_t pass = 0; pass < u_.passes; ++pass) {
        multiply_points(static_cast<const std::int16_t*>(a.codes) + first * a.row_stride +
                            pass * u_.pass_channels,
                        patches_.point_stride(squares), count, pass, band.columns, point_sums);
        for (std::size_t i = 0; i < count; ++i) {
          const std::size_t top = (first + i) / patches_.line_squares * square_side;
          const std::size_t left = (first + i) % patches_.line_squares * square_side;
          kernels_.transform_output(
              {point_sums + i * slab_columns, point_stride_, band.columns.size(),
               static_cast<std::int32_t*>(out.data) + (top * patches_.width + left) * out.stride,
               patches_.width * out.stride, out.stride, least(square_side, height - top),
               least(square_side, patches_.width - left), pass != 0});
        }
      }
    }
  }

 private:
  // Their sums at all 36 points must stay in the second-level cache.
  static constexpr std::size_t slab_columns = 64, most_squares = 30;

  void multiply_points(const std::int16_t* patches, std::size_t point_stride, std::size_t count,
                       std::size_t pass, interval columns, std::int32_t* point_sums) const {
    const std::size_t depth = u_.pass_channels * sizeof(std::int16_t);
    // The kernel steps through the strip's other arrays, though it reads none of them.
    packed_rows a{
        nullptr,    patches_.square_stride * sizeof(std::int16_t), count, depth, point_sums,
        point_sums, reinterpret_cast<std::byte*>(point_sums)};
    panels b{.depth = depth, .columns = round_up(columns.size(), panel_columns)};
    // A last tile of one or two rows is slow, so it takes some from the tile before.
    const std::size_t last_rows = count > 6 && (count - 1) % 6 < 2 ? 4 : 0;
    for (std::size_t point = 0; point < patch_points; ++point) {
      a.codes = reinterpret_cast<std::uint8_t*>(
          const_cast<std::int16_t*>(patches + point * point_stride));
      b.codes = const_cast<std::uint8_t*>(codes_) + (pass * patch_points + point) * point_bytes_ +
                columns.begin * depth;
      tile_target all{0, count, point_sums + point * point_stride_, slab_columns};
      if (last_rows != 0) kernels_.multiply(a, b, take_rows(all, count - last_rows));
      kernels_.multiply(a, b, all);
    }
  }

  const winograd_weights& u_;
  std::size_t point_bytes_;
  const std::uint8_t* codes_;
  const patch_layout& patches_;
  const winograd_kernels& kernels_;
  std::size_t point_stride_;  // of the sums
};

}  // namespace QARITH_BUILD
}  // namespace qarith::detail
