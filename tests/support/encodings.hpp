// Between the tests' plain encodings and the library's.
#pragma once

#include <qarith/qarith.hpp>

#include "support/buffer.hpp"
#include "support/comparison.hpp"
#include "support/types.hpp"

namespace test {

template <class Code>
qarith::axis_encoding<Code> axis_encoding_of(const parameters& e) {
  if (e.block_size != 0) {
    return e.zero_points.empty()
               ? qarith::blocked<Code>(e.axis, e.block_size, e.scales)
               : qarith::blocked<Code>(e.axis, e.block_size, e.scales, e.zero_points);
  }
  return e.zero_points.empty() ? qarith::per_axis<Code>(e.axis, e.scales)
                               : qarith::per_axis<Code>(e.axis, e.scales, e.zero_points);
}

// Calls body with the library's simplest form of the encoding.
template <class Code, class Body>
void with_encoding(const parameters& e, Body body) {
  if (e.scales.size() != 1 || e.block_size != 0) return body(axis_encoding_of<Code>(e));
  body(qarith::encoding<Code>(e.scales[0], e.zero_points.empty() ? 0 : e.zero_points[0]));
}

template <class Code>
void require_identical(const qarith::axis_encoding<Code>& actual, const parameters& expected) {
  const std::size_t count = expected.scales.size();
  require_identical(floats{{actual.size()}, {actual.scales().begin(), actual.scales().end()}},
                    floats{{count}, expected.scales});
  require_identical(
      integers{{count}, {actual.zero_points().begin(), actual.zero_points().end()}},
      expected.zero_points.empty() ? filled({count}, 0) : integers{{count}, expected.zero_points});
}

template <class Code>
void require_identical(const qarith::encoding<Code>& actual, const parameters& expected) {
  require_identical(floats{{1}, {actual.scale()}}, floats{{1}, expected.scales});
  require_identical(integers{{1}, {actual.zero_point()}}, integers{{1}, expected.zero_points});
}

// The elements of a dense view.
template <class Code>
integers contents(const qarith::tensor_view<Code>& codes) {
  const auto dims = codes.shape().dims();
  integers result{{dims.begin(), dims.end()}, {}};
  for (std::size_t i = 0; i < codes.size(); ++i)
    result.values.push_back(element<Code>(codes.data(), i));
  return result;
}

}  // namespace test
