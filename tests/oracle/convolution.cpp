#include "oracle/convolution.hpp"

#include <optional>

#include "oracle/rounding.hpp"

namespace oracle {
namespace {

std::int64_t zero_point(const parameters& e, std::size_t i) {
  return e.zero_points.empty() ? 0 : e.zero_points[i % e.zero_points.size()];
}

// The pixel of an image that one tap of one output's window reads, or none in the padding.
std::optional<std::size_t> pixel_under(const dimensions& image, const dimensions& outputs,
                                       const dimensions& kernel, const geometry& g,
                                       std::size_t output, std::size_t tap) {
  std::size_t pixel = 0;
  std::size_t stride = 1;
  for (std::size_t i = image.size(); i-- > 0;
       output /= outputs[i], tap /= kernel[i], stride *= image[i]) {
    const std::size_t padded =
        output % outputs[i] * g.strides[i] + tap % kernel[i] * g.dilations[i];
    if (padded < g.pads[i] || padded >= g.pads[i] + image[i]) return std::nullopt;
    pixel += (padded - g.pads[i]) * stride;
  }
  return pixel;
}

}  // namespace

product scaled_conv(const integers& x, const parameters& x_encoding, const integers& w,
                    const parameters& w_encoding, const geometry& g) {
  const dimensions image(x.shape.begin() + 2, x.shape.end());
  const dimensions kernel(w.shape.begin() + 2, w.shape.end());
  dimensions outputs;
  for (std::size_t i = 0; i < image.size(); ++i) {
    const std::size_t padded = g.pads[i] + image[i] + g.pads[image.size() + i];
    outputs.push_back((padded - (kernel[i] - 1) * g.dilations[i] - 1) / g.strides[i] + 1);
  }
  const std::size_t filters = w.shape[0];
  const std::size_t each = filters / g.group;
  const std::size_t taps = element_count(kernel);
  const std::size_t depth = w.shape[1] * taps;
  const std::size_t pixels = element_count(outputs);
  const std::size_t rows = x.shape[0] * pixels;

  outputs.insert(outputs.begin(), x.shape[0]);
  outputs.push_back(filters);
  product y{{outputs, std::vector<std::int64_t>(rows * filters)}, {}};
  const dimensions spatial(outputs.begin() + 1, outputs.end() - 1);
  // Each group is the matrix product of its centred windows and its centred filters.
  for (std::size_t group = 0; group < g.group; ++group) {
    integers windows{{rows, depth}, std::vector<std::int64_t>(rows * depth)};
    for (std::size_t i = 0; i < rows * taps; ++i) {
      const std::size_t row = i / taps;
      const auto pixel = pixel_under(image, spatial, kernel, g, row % pixels, i % taps);
      for (std::size_t c = 0; pixel && c < w.shape[1]; ++c) {
        const std::size_t plane = row / pixels * x.shape[1] + group * w.shape[1] + c;
        windows.values[row * depth + c * taps + i % taps] =
            x.values[plane * element_count(image) + *pixel] - zero_point(x_encoding, row / pixels);
      }
    }
    integers columns{{depth, each}, {}};
    for (std::size_t i = 0; i < depth * each; ++i) {
      const std::size_t m = group * each + i % each;
      columns.values.push_back(w.values[m * depth + i / each] - zero_point(w_encoding, m));
    }
    const integers sums = matmul(windows, scalar(0), columns, scalar(0));
    for (std::size_t i = 0; i < sums.values.size(); ++i) {
      y.sums.values[i / each * filters + group * each + i % each] = sums.values[i];
    }
  }
  std::vector<float> units;
  for (std::size_t i = 0; i < rows * filters; ++i) {
    if (i % (pixels * filters) == 0) units.clear();
    if (units.size() < filters) {
      units.push_back(multiply(x_encoding.scales[i / (pixels * filters) % x_encoding.scales.size()],
                               w_encoding.scales[i % filters % w_encoding.scales.size()]));
    }
    y.scales.push_back(units[i % filters]);
  }
  return y;
}

}  // namespace oracle
