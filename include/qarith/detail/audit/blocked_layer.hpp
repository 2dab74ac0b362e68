// Audits a layer from floats whose weights have 4 bits or blocks, or were imported. Only the
// library's own layer can read every such format, so the exact sums come from running it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "../entry.hpp"
#include "../import/entries.hpp"
#include "../product/layer_entries.hpp"
#include "float_input.hpp"
#include "quantization.hpp"
#include "rounding_bounds.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// One block of one row of x, and the ways to quantize it to symmetric int8.
QARITH_IF_USED
struct input_block {
  input_block(const float* first, std::size_t count)
      : largest(largest_magnitude(first, count)), scale(ieee::divide(largest, 127.0F)) {
    if (is_zero(scale)) scale = 1;
  }

  [[nodiscard]] std::int64_t exact(float x) const {
    return quantize_value(x, {scale, 0}, dtype::int8);
  }

  // Runtimes multiply where the contract divides, which changes a few codes beside a tie.
  static constexpr const char* other_ways[] = {
      "x's codes as x * (127 / max |x|), and the float steps in any order",
      "x's codes as x * (1 / scale), and the float steps in any order",
      "x's codes as x * (1 / scale) with ties away from zero, and the float steps in any order"};
  [[nodiscard]] std::int64_t other(float x, std::size_t way) const {
    const float factor = way == 0 ? ieee::divide(127.0F, largest) : ieee::divide(1.0F, scale);
    if (!is_finite(factor)) return exact(x);
    const double code_steps = bounded(ieee::widen(ieee::multiply(x, factor)));
    return way == 2 ? round_ties_away(code_steps) : ieee::round(code_steps);
  }

  float largest, scale;
};

QARITH_IF_USED
class blocked_layer {
 public:
  blocked_layer(const audited_layer& given, const exact_output& output,
                const audited_options& options)
      : given_(given),
        output_(output),
        options_(options),
        layer_(given.imported != nullptr ? entry::make_imported_layer(*given.imported, {})
                                         : entry::make_layer(given.w, {}, {})),
        x_(given.x, layer_->layout.dims, output, options),
        columns_(layer_->layout.dims[1]),
        sums_(run(x_.floats)) {}

  [[nodiscard]] output_stages stages(const shape& index) const {
    const std::size_t i = checked_element(index, x_.result);
    output_stages s = output_.last_stages(index, biased(sums_, i));
    s.scaled_sum = ieee::narrow(sums_[i]);
    if (output_.has_float_bias()) s.float_bias = output_.float_bias({0, 0, i % columns_});
    if (given_.imported == nullptr && options_.input_bits == 8)
      s.blocks = blocks_of(i / columns_, i % columns_);
    return s;
  }

  [[nodiscard]] audit_report report(const encoded_tensor& y) const {
    const parameters* const encoding = given_.imported != nullptr ? nullptr : &given_.w.encoding;
    audit_report report =
        output_.blank_report({given_.x.type, given_.x.dims()},
                             summary_of(layer_->type, layer_->layout.dims, encoding), y, x_.result);
    report.summed_dimension = x_.depth;
    report.bias = output_.summary_of_bias();
    const value_list observed = values_of(y);
    value_list expected(observed.size());
    for (std::size_t i = 0; i < expected.size(); ++i)
      expected[i] = output_.finished(biased(sums_, i));
    const comparison compared = output_.compare_results(report, expected, observed);
    if (report.first) report.first_stages = stages(report.first->index);

    const lines<float> x = x_.as_lines();
    const lines<float> w = dequantized_weights();
    value_list product = float_product(x, w);
    if (compared.worth_diagnosing) {
      diagnosis d(compared, observed);
      rounding_bounds<> bounds(d, output_, x, w, most(layer_->block_size, 1), product, expected,
                               observed);
      bounds.consider_unquantized_input();
      consider_other_orders(bounds);
      d.conclude(report);
    }
    if (const std::optional<value_list> original =
            originals_of(options_.original_b, report.b.dims)) {
      report.b_error = weight_error(*original, w, report.b);
      product = float_product(x, column_lines(*original));
    }
    report.representation_error = output_.error_of(
        expected, report.observed,
        [&](std::size_t i) { return ieee::widen(output_.clip(biased(product, i))); }, true);
    return report;
  }

 private:
  // The layer's results before their bias.
  [[nodiscard]] value_list run(const std::vector<float>& x) const {
    const layout dense = row_major(x_.result);
    std::vector<float> results(dense.size);
    const tensor y{reinterpret_cast<std::byte*>(results.data()), dtype::float32, &dense};
    entry::run_layer<possible<float>, possible<float>>(
        layer_, {x_.in_shape(x), {}}, {y, {}}, options_.dynamic, options_.input_bits, nullptr, {});
    return values_of(y);
  }

  [[nodiscard]] float biased(const value_list& sums, std::size_t i) const {
    return ieee::add(ieee::narrow(sums[i]), output_.float_bias({0, 0, i % columns_}));
  }

  // Calls visit(block, the elements of x in it) for each block of a row, if the row is finite.
  void for_each_block(std::size_t row,
                      function_reference<void, const input_block<>&, interval> visit) const {
    const std::size_t end = (row + 1) * x_.depth;
    if (!is_finite(largest_magnitude(x_.floats.data() + row * x_.depth, x_.depth))) return;
    for (std::size_t first = row * x_.depth; first < end; first += layer_->block_size) {
      const interval elements{first, least(first + layer_->block_size, end)};
      visit(input_block<>(&x_.floats[first], elements.size()), elements);
    }
  }

  [[nodiscard]] std::vector<block_stages> blocks_of(std::size_t row, std::size_t column) const {
    const parameters& e = given_.w.encoding;
    std::vector<block_stages> blocks;
    for_each_block(row, [&](const input_block<>& block, interval elements) {
      const std::size_t entry = e.count == 1 ? 0 : blocks.size() * columns_ + column;
      std::int64_t sum = 0;
      for (std::size_t i = elements.begin; i < elements.end; ++i) {
        std::byte spare[2];
        const std::byte* const code =
            read_plain(given_.w, i % x_.depth * columns_ + column, 1, spare);
        sum +=
            block.exact(x_.floats[i]) *
            (static_cast<std::int64_t>(plain_value(code, 0, given_.w.type)) - e.zero_points[entry]);
      }
      blocks.push_back({sum, block.scale, e.scales[entry]});
    });
    return blocks;
  }

  // To make the layer use other codes, x is moved onto them wherever they differ.
  void consider_other_orders(rounding_bounds<>& bounds) const {
    if (bounds.consider_other_order("the same integer sums, with the float steps in any order",
                                    sums_))
      return;
    for (std::size_t way = 0;
         options_.input_bits == 8 && way < std::size(input_block<>::other_ways); ++way) {
      std::vector<float> moved = x_.floats;
      bool any = false;
      for (std::size_t row = 0; row < x_.rows; ++row) {
        for_each_block(row, [&](const input_block<>& block, interval elements) {
          for (std::size_t i = elements.begin; i < elements.end; ++i) {
            const std::int64_t code = block.other(moved[i], way);
            if (code == block.exact(moved[i])) continue;
            moved[i] = ieee::multiply(static_cast<float>(code), block.scale);
            any = true;
          }
        });
      }
      if (any && bounds.consider_other_order(input_block<>::other_ways[way], run(moved))) return;
    }
  }

  [[nodiscard]] lines<float> dequantized_weights() const {
    const layout column = row_major({x_.depth});
    return {columns_, x_.depth, true, [&](std::size_t j, float* out) {
              entry::read_layer_column(
                  layer_, j, {reinterpret_cast<std::byte*>(out), dtype::float32, &column}, {});
            }};
  }

  // Row-major [K, N] values as a line for each column.
  [[nodiscard]] lines<float> column_lines(const value_list& values) const {
    return {columns_, x_.depth, true, [&](std::size_t j, float* out) {
              for (std::size_t k = 0; k < x_.depth; ++k)
                out[k] = ieee::narrow(values[k * columns_ + j]);
            }};
  }

  // Imported weights have no encoding to say which values were clipped.
  [[nodiscard]] error_summary weight_error(const value_list& original, const lines<float>& w,
                                           const tensor_summary& t) const {
    if (given_.imported == nullptr)
      return representation_error(original, values_of(given_.w), t, given_.w.encoding);
    error_tally<> tally(t);
    for (std::size_t i = 0; i < original.size(); ++i)
      tally.add(i, original[i], ieee::widen(w[i % columns_][i / columns_]));
    return tally.finish();
  }

  const audited_layer& given_;
  const exact_output& output_;
  const audited_options& options_;
  shared_weights layer_;  // with no bias and no activation
  audited_floats<> x_;
  std::size_t columns_;
  value_list sums_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
