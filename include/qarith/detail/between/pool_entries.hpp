// The bodies of entry.hpp's functions for pooling.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../conv/staged_images.hpp"
#include "../core/outputs.hpp"
#include "../entry.hpp"
#include "rules.hpp"

namespace qarith::detail {

inline namespace QARITH_BUILD {

// An average's sum of so many codes fits in int32.
inline constexpr std::size_t most_averaged = std::size_t{1} << 23;

// A null geometry is one window over each whole image.
inline window pool_window(const char* operation, const shape& x, const pool_geometry* geometry) {
  pool_geometry whole;
  if (geometry == nullptr) {
    if (x.rank() < 3 || x.rank() > 5) {
      fail(operation, {"x has shape ", x.dims(), " but needs [N, C] and then 1 to 3 spatial axes"});
    }
    for (std::size_t i = 2; i < x.rank(); ++i) {
      if (x[i] == 0) fail(operation, {"images of shape ", x.dims(), " have no pixels to pool"});
      whole.kernel_shape.push_back(x[i]);
    }
  }
  const pool_geometry& g = geometry != nullptr ? *geometry : whole;
  const window_attributes given{g.kernel_shape, g.strides,  g.pads,
                                g.dilations,    g.auto_pad, g.ceil_mode};
  check_attributes(operation, given);
  return place_window(operation, x, given);
}

struct pooled_images {
  pooled_images(const tensor& given_x, const tensor& given_y, arena& memory)
      : x(given_x, has_adjacent_channels(*given_x.layout), given_x.type, memory),
        y(given_y, has_adjacent_channels(*given_y.layout), given_y.type, memory) {}
  staged_image x, y;
};

// Cuts output pixels into runs whose windows are alike, and gives those to a kernel.
template <bool Averages>
struct pool_walk {
  const window& w;
  image_batch x, y;
  byte_encoding encoding;
  code_output codes;
  bool counts_padding;
  pool_kernel kernel;
  table_kernel recode;  // null, except for maxima that change their encoding
  const std::uint8_t* table;

  void run_all(const context& ctx) const {
    const std::size_t pixels = y.images * pixel_count(w);
    const std::size_t parts = count_parts(
        ctx, static_cast<double>(pixels * y.channels) * static_cast<double>(tap_count(w)),
        4 * elements_worth_a_thread);
    run_parts(ctx, parts, [&](std::size_t part) {
      if (pixels >= parts) return run(share(pixels, 1, part, parts), {0, y.channels});
      const interval channels = share(y.channels, cache_line, part, parts);
      if (channels.size() != 0) run({0, pixels}, channels);
    });
  }

  void run(interval pixels, interval channels) const {
    const default_float_state state;
    const window_axis& last = w.axes[2];
    // The outputs of a line whose windows lie wholly inside it.
    const interval inner{outputs_inside(last, 0).begin, outputs_inside(last, last.kernel - 1).end};
    pool_run r{};
    r.channels = channels.size();
    r.x_step = last.stride * x.strides[2];
    r.y_step = y.strides[2];
    r.flip = encoding.flip ^ (!Averages && is_negative(encoding.scale) ? 255 : 0);
    r.codes = codes;
    for (std::size_t pixel = pixels.begin; pixel < pixels.end; pixel += r.pixels) {
      std::size_t rest = pixel;
      std::size_t from = channels.begin;
      std::size_t to = channels.begin;
      std::size_t inside = 1;
      std::size_t counted = 1;
      for (std::size_t i = 3; i-- > 0; rest /= w.axes[i].output) {
        const window_axis& a = w.axes[i];
        const std::size_t at = rest % a.output;
        const interval taps = taps_inside(a, at);
        if (i == 2) {
          r.pixels =
              at >= inner.begin && at < inner.end ? least(inner.end - at, pixels.end - pixel) : 1;
        }
        r.taps[i] = taps.size();
        r.tap_steps[i] = a.dilation * x.strides[i];
        from += (at * a.stride + taps.begin * a.dilation - a.pad_before) * x.strides[i];
        to += at * y.strides[i];
        inside *= taps.size();
        const std::size_t padded = a.pad_before + a.input + a.pad_after;
        counted *= counts_padding
                       ? taps_inside({padded, 0, a.kernel, a.stride, a.dilation}, at).size()
                       : taps.size();
      }
      r.x = x.data + (inside == 0 ? 0 : rest * x.image_stride + from);
      r.y = y.data + rest * y.image_stride + to;
      if constexpr (Averages) {
        r.zeros = static_cast<std::int32_t>(inside) * encoding.zero;
        r.multiplier =
            ieee::divide(encoding.scale, ieee::multiply(codes.scale, static_cast<float>(counted)));
      }
      kernel(r);
      const std::size_t together = r.y_step == r.channels ? r.pixels : 1;
      for (std::size_t i = 0; recode != nullptr && i < r.pixels; i += together) {
        recode(r.y + i * r.y_step, r.y + i * r.y_step, together * r.channels, table);
      }
    }
  }
};

template <bool Averages>
void pool_images(const char* operation, const encoded_tensor& x, const encoded_tensor& y,
                 const pool_geometry* geometry, const context& ctx) {
  const window w = pool_window(operation, x.dims(), geometry);
  const checked_output out(operation, y, output_shape(operation, x.dims(), x.dims()[1], w),
                           is_channels_last_image(*x.layout));
  check_apart(operation, out, x, "x");
  if (x.encoding.count != 1)
    fail(operation, {"x has ", x.encoding.count, " scales but must have one"});
  const code_output codes = checked_code_output(operation, y.encoding, y.type, {});
  const bool counts_padding = geometry != nullptr && geometry->count_include_pad;
  if (!Averages && counts_padding) fail(operation, {"count_include_pad is only for averages"});
  if (Averages && tap_count(w) > most_averaged) {
    fail(operation, {"a window of ", tap_count(w), " cells is above the limit of ", most_averaged});
  }
  if (out.size() == 0) return;
  for (const window_axis& a : w.axes) {
    for (std::size_t i = 0; !counts_padding && a.pad_before + a.pad_after != 0 && i < a.output;
         ++i) {
      if (taps_inside(a, i).size() != 0) continue;
      fail(operation, {"a window holds only padding, on x of shape ", x.dims().dims()});
    }
  }
  const pool_kernel kernel =
      on_backend(ctx, [](auto tag) { return pooling_kernel<Averages>(tag); });
  // Dequantizing keeps or reverses order, so only each window's extreme code needs the float steps.
  std::uint8_t table[256];
  table_kernel recode = nullptr;
  if constexpr (!Averages) {
    if (fill_recoding_table(operation, x, y, table, ctx)) recode = select_table_kernel(ctx);
  }
  const staging_cost cost{has_adjacent_channels(*x.layout) ? 0U : 1U,
                          has_adjacent_channels(*out.layout) ? 0U : 1U};
  const image_tiling<> tiling(x.dims(), out.dims(), w, cost, true, ctx);
  for (std::size_t i = 0; i < tiling.count(); ++i) {
    const image_tile tile = tiling.get_tile(i);
    const tensor_slice x_tile(x, tile.x_origin, tile.x_dims);
    const tensor_slice y_tile(out, tile.y_origin, tile.y_dims);
    in_scratch<pooled_images> images(ctx, scratch_use::images, x_tile, y_tile);
    images->x.copy_in(ctx);
    const pool_walk<Averages> walk{tile.window,
                                   images_of(*images->x),
                                   images_of(*images->y),
                                   byte_encoding_of(x.type, x.encoding),
                                   codes,
                                   counts_padding,
                                   kernel,
                                   recode,
                                   table};
    walk.run_all(ctx);
    images->y.copy_out(ctx);
  }
}

}  // namespace QARITH_BUILD

namespace entry::inline QARITH_ENTRIES {

template <class>
shape pooled_shape(const shape& x, const pool_geometry& geometry) {
  constexpr const char* operation = "pool_output_shape";
  const window w = pool_window(operation, x, &geometry);
  return output_shape(operation, x, x[1], w);
}
QARITH_EMIT(pooled_shape);

template <class>
void pool_maxima(const char* operation, const encoded_tensor& x, const encoded_tensor& y,
                 const pool_geometry* geometry, const context& ctx) {
  pool_images<false>(operation, x, y, geometry, ctx);
}
QARITH_EMIT(pool_maxima);

template <class>
void pool_averages(const char* operation, const encoded_tensor& x, const encoded_tensor& y,
                   const pool_geometry* geometry, const context& ctx) {
  pool_images<true>(operation, x, y, geometry, ctx);
}
QARITH_EMIT(pool_averages);

}  // namespace entry::inline QARITH_ENTRIES
}  // namespace qarith::detail
