// Checks a matrix product or a convolution as the operators do, and arranges either as batches of
// rows times columns. A convolution has a batch for each group of each image, a row for each output
// pixel and a column for each of the group's filters.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "../conv/filters.hpp"
#include "../conv/plan.hpp"
#include "../product/binding.hpp"
#include "exact_output.hpp"
#include "operands.hpp"
#include "values.hpp"
#include "windows.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// Outputs are numbered by batch, row and column, so that a window is made once for all its filters.
// Elements are numbered in the result's row-major order. The two differ only in a convolution.
QARITH_IF_USED
class arrangement {
 public:
  // `attributes` is null for a matrix product.
  arrangement(const audited_codes& a, const audited_codes& b, const conv_geometry* attributes)
      : geometry(attributes) {
    geometry != nullptr ? bind_convolution(a, b) : bind_product(a, b);
  }

  [[nodiscard]] std::size_t size() const { return p_.batches * p_.m * p_.n; }
  // How many values a bias has.
  [[nodiscard]] std::size_t channels() const { return geometry != nullptr ? dims[1] : p_.n; }

  [[nodiscard]] output_place place(std::size_t i) const {
    const std::size_t row = i / p_.n;
    const std::size_t column = row / p_.m * p_.n + i % p_.n;
    if (geometry == nullptr) return {row, column, i % p_.n};
    return {row, column % dims[1], column % dims[1]};
  }
  [[nodiscard]] std::size_t element(std::size_t i) const { return turned(i, p_.m, p_.n); }
  [[nodiscard]] std::size_t output(std::size_t e) const { return turned(e, p_.n, p_.m); }

  [[nodiscard]] std::vector<pairing> pairings() const {
    return pairings_of(tap_count(window_), inputs_);
  }

  // Regroups an operand's row-major elements as lines, repeating a product's batches that
  // broadcast. `encoding` is null for floats, and must outlive the result.
  template <class T>
  [[nodiscard]] lines<T> lines_of(along side, const value_list& elements,
                                  const parameters* encoding) const {
    const bool rows = side == along::rows;
    if (geometry != nullptr) {
      return rows ? window_lines<T>(elements, window_, dims[0], geometry->group, inputs_, encoding)
                  : channels_last_lines<T>(elements, dims[1], inputs_, tap_count(window_));
    }
    const std::size_t count = rows ? p_.m : p_.n;
    const matrix_strides& s = (rows ? p_.a : p_.b).strides;
    return {p_.batches * count, p_.k, true, [&](std::size_t line, T* out) {
              const std::size_t start =
                  p_.offset(s, line / count, rows ? line % count : 0, rows ? 0 : line % count);
              for (std::size_t k = 0; k < p_.k; ++k)
                out[k] = static_cast<T>(elements[start + k * (rows ? s.column : s.row)]);
            }};
  }

  // A convolution's rows, with 1 for a code of the image and 0 for padding.
  [[nodiscard]] code_lines inside_image() const {
    const auto& [depth, height, width] = window_.axes;
    const value_list ones(p_.batches * inputs_ * depth.input * height.input * width.input, 1);
    return lines_of<std::int16_t>(along::rows, ones, nullptr);
  }

  [[nodiscard]] audited_operand operand(along side, const audited_codes& given) const {
    const parameters& e = given.encoding;
    audited_operand o{given.summary.type, side == along::rows ? p_.m : p_.n,
                      lines_of<std::int16_t>(side, given.elements, &e)};
    if (geometry != nullptr) o.per_batch = o.codes.count();
    for (std::size_t line = 0; line < o.codes.count(); ++line) {
      // An operand with K = 0 can have lines, but no entries.
      const std::size_t entry = e.count <= 1 ? 0 : entry_of(side, line);
      o.scales.push_back(e.count == 0 ? 1 : e.scales[entry]);
      o.zero_points.push_back(e.count == 0 ? 0 : e.zero_points[entry]);
      const std::int16_t* const codes = o.codes[line];
      std::int64_t sum = 0;
      for (std::size_t k = 0; k < p_.k; ++k) sum += codes[k];
      o.sums.push_back(sum);
    }
    return o;
  }

  const conv_geometry* geometry;
  shape dims;  // of the result

 private:
  void bind_product(const audited_codes& a, const audited_codes& b) {
    dims = bind_shapes(p_, a.summary.dims, b.summary.dims);
    const layout a_layout = row_major(a.summary.dims);
    const layout b_layout = row_major(b.summary.dims);
    bind_matrix(p_, {nullptr, a.summary.type, &a_layout}, along::rows, p_.a);
    bind_matrix(p_, {nullptr, b.summary.type, &b_layout}, along::columns, p_.b);
    bind_encoding(p_, along::rows, a.summary.dims, a.encoding);
    bind_encoding(p_, along::columns, b.summary.dims, b.encoding);
    fold_batches_into_rows(p_);
    inputs_ = p_.k;
  }

  void bind_convolution(const audited_codes& x, const audited_codes& w) {
    const conv_plan plan(p_.operation, w.summary.dims, *geometry);
    window_ = plan.window_on(x.summary.dims);
    dims = output_shape(p_.operation, x.summary.dims, plan.filters(), window_);
    const layout w_layout = row_major(w.summary.dims);
    checked_filter_encoding(p_.operation, {{nullptr, w.summary.type, &w_layout}, w.encoding});
    if (x.encoding.count != 1 && (check_parameters(p_.operation, x.encoding, x.summary.dims) != 0 ||
                                  x.encoding.block_size != 0)) {
      fail(p_.operation, {"x needs one scale, or one for each image: per_axis on axis 0"});
    }
    inputs_ = w.summary.dims[1];
    p_.batches = dims[0] * geometry->group;
    p_.m = pixel_count(window_);
    p_.n = dims[1] / geometry->group;
    p_.k = plan.taps * inputs_;
  }

  // Which of an operand's several entries a line has.
  [[nodiscard]] std::size_t entry_of(along side, std::size_t line) const {
    const bool rows = side == along::rows;
    if (geometry != nullptr) return rows ? line / p_.m / geometry->group : line;
    return rows ? p_.offset(p_.a_parameters.scale_strides, line / p_.m, line % p_.m, 0)
                : p_.offset(p_.b_parameters.scale_strides, line / p_.n, 0, line % p_.n);
  }

  // In a convolution, number i of [batch, height, width] as a number of [batch, width, height].
  [[nodiscard]] std::size_t turned(std::size_t i, std::size_t height, std::size_t width) const {
    if (geometry == nullptr) return i;
    const std::size_t row = i / width;
    return (row / height * width + i % width) * height + row % height;
  }

  product p_{"audit"};
  window window_;
  std::size_t inputs_ = 0;  // the channels of a group, or a product's K
};

}  // namespace qarith::detail::inline QARITH_BUILD
