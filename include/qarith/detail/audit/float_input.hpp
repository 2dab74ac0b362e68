// The floats that an audited layer takes, checked as the layer checks them.
#pragma once

#include <cstddef>
#include <vector>

#include "../entry.hpp"
#include "../product/binding.hpp"
#include "exact_output.hpp"
#include "operands.hpp"
#include "values.hpp"

namespace qarith::detail::inline QARITH_BUILD {

QARITH_IF_USED
struct audited_floats {
  // `weights` is their shape.
  audited_floats(const tensor& x, const shape& weights, const exact_output& output,
                 const audited_options& options)
      : dense(row_major(x.dims())),
        elements(values_of(x)),
        depth(weights.rank() == 2 ? weights[0] : 0) {
    if (weights.rank() != 2)
      fail("audit", {"weights of shape ", weights.dims(), " must be [K, N]"});
    product p("audit");
    result = bind_shapes(p, x.dims(), weights);
    rows = p.batches * p.m;
    output.check_bias(p.n, " columns");
    if (output.has_integer_bias())
      fail("audit", {"a layer from floats takes a float bias, not an int32 bias"});
    if (options.original_a.type != dtype::other)
      fail("audit", {"x is floats already, so it takes no original_a"});
    validate_granularity("audit", options.dynamic);
    spreads_nan = options.dynamic == granularity::per_row && output.audited == stage::real_results;
    for (std::size_t i = 0; i < elements.size(); ++i) {
      floats.push_back(ieee::narrow(elements[i]));
      if (!spreads_nan && !is_finite(floats.back()))
        fail("audit",
             {"row ", i / depth, " of x holds NaN or infinity: a scale needs a finite range"});
    }
  }

  // Row-major `values` in the shape of x.
  template <class T>
  [[nodiscard]] tensor in_shape(const std::vector<T>& values) const {
    return {reinterpret_cast<std::byte*>(const_cast<T*>(values.data())), dtype_of<T>, &dense};
  }

  [[nodiscard]] lines<float> as_lines() const {
    return {rows, depth, true, [&](std::size_t row, float* out) {
              for (std::size_t k = 0; k < depth; ++k) out[k] = floats[row * depth + k];
            }};
  }

  layout dense;
  value_list elements;
  std::vector<float> floats;  // the same values
  bool spreads_nan;           // whether a row without a finite range gives NaN, and not an error
  std::size_t depth, rows = 0;
  shape result;
};

}  // namespace qarith::detail::inline QARITH_BUILD
