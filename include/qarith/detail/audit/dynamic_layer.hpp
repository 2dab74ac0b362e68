// Audits a layer from floats whose weights have 8 bits and no blocks. Once x is quantized, that is
// the audit of a product.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "../convert/entries.hpp"
#include "../entry.hpp"
#include "float_input.hpp"
#include "product.hpp"
#include "rounding_bounds.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// x as the layer quantizes it.
QARITH_IF_USED
class dynamic_codes_of {
 public:
  dynamic_codes_of(const audited_floats<>& x, granularity dynamic) {
    std::vector<float> finite = x.floats;
    std::vector<std::size_t> nan_rows;
    for (std::size_t row = 0; x.spreads_nan && x.depth != 0 && row < x.rows; ++row) {
      float* const values = &finite[row * x.depth];
      if (has_finite_range(values, x.depth)) continue;
      nan_rows.push_back(row);
      for (std::size_t k = 0; k < x.depth; ++k) values[k] = 0;
    }
    std::vector<std::uint8_t> bytes(finite.size());
    if (dynamic == granularity::per_row && !finite.empty()) {
      by_row_ =
          entry::quantize_each_row<possible<float>>(x.in_shape(finite), x.in_shape(bytes), {});
      encoding_ = *by_row_;
    } else {
      single_ =
          entry::quantize_dynamically<possible<float>>(x.in_shape(finite), x.in_shape(bytes), {});
      encoding_ = parameters_in(single_);
    }
    codes.summary = summary_of(dtype::uint8, x.dense.dims, &encoding_);
    codes.elements = values_of(x.in_shape(bytes));
    // A scale of NaN makes every result of its row NaN.
    scales_.assign(encoding_.scales, encoding_.scales + encoding_.count);
    for (const std::size_t row : nan_rows) scales_[row] = float_of(hidden(nan_bits));
    encoding_.scales = scales_.data();
  }
  dynamic_codes_of(const dynamic_codes_of&) = delete;
  dynamic_codes_of& operator=(const dynamic_codes_of&) = delete;

 private:
  static bool has_finite_range(const float* values, std::size_t count) {
    const layout dense = row_major({count});
    const tensor row{reinterpret_cast<std::byte*>(const_cast<float*>(values)), dtype::float32,
                     &dense};
    const real_range range = entry::find_range<possible<float>>("audit", row, {});
    return has_finite_width(range.low, range.high);
  }

  shared_parameters by_row_;
  scale_and_zero single_ = {};
  std::vector<float> scales_;
  parameters encoding_;

 public:
  audited_codes codes{{}, encoding_, {}};
};

QARITH_IF_USED
class dynamic_layer {
 public:
  dynamic_layer(const audited_layer& given, const exact_output& output,
                const audited_options& options)
      : options_(options),
        x_(given.x, given.w.dims(), output, options),
        a_(x_, options.dynamic),
        b_(audited(given.w)),
        exact_(a_.codes, b_, nullptr, output, true) {
    if (options.input_bits != 8)
      fail("audit", {"only 4-bit and blocked weights take an input_bits other than 8"});
  }

  [[nodiscard]] output_stages stages(const shape& index) const {
    return exact_.stages(checked_element(index, x_.result));
  }

  [[nodiscard]] audit_report report(const encoded_tensor& y) const {
    const auto consider = [&](diagnosis& d, const value_list& expected,
                              const value_list& observed) {
      consider_other_granularity(d);
      const lines<float> x = x_.as_lines();
      const lines<float> w = exact_.b.dequantized();
      const value_list unquantized = float_product(x, w);
      // The weights have no blocks, and short ones keep the bound tight.
      rounding_bounds<>(d, exact_, x, w, 16, unquantized, expected, observed)
          .consider_unquantized_input();
    };
    const further_mistakes further = consider;
    return product_report(exact_, a_.codes, b_, y, x_.elements,
                          originals_of(options_.original_b, b_.summary.dims), &further);
  }

 private:
  void consider_other_granularity(diagnosis& d) const {
    // One encoding needs a finite range, which values above half the largest float may not have.
    const float largest = largest_magnitude(x_.floats.data(), x_.floats.size());
    if (!is_finite(ieee::add(largest, largest))) return;
    const bool by_row = options_.dynamic != granularity::per_row;
    const dynamic_codes_of<> a(x_, by_row ? granularity::per_row : granularity::per_tensor);
    const exact_product other(a.codes, b_, nullptr, exact_, true);
    const code_lines rows = other.a.centred();
    const code_lines columns = other.b.centred();
    const bool fits = d.fits_every_value([&](std::size_t i) {
      const output_place at = other.place(i);
      return other.value(other.audited, dot(rows, at.row, columns, at.column), at, other.scale(at));
    });
    if (!fits) return;
    d.add_fit(
        cause::other_granularity,
        {by_row ? "granularity::per_row" : "granularity::per_tensor, as in DynamicQuantizeLinear"},
        evidence::every_bit);
  }

  const audited_options& options_;
  audited_floats<> x_;
  dynamic_codes_of<> a_;
  audited_codes b_;
  exact_product exact_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
