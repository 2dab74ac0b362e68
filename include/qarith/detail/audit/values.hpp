// Tensors of any type as plain lists of doubles, so that the audit is compiled once for all types.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "../../audit_report.hpp"
#include "../convert/staging.hpp"
#include "../core/outputs.hpp"
#include "../core/parameters.hpp"
#include "../platform/ieee.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// A double holds every code, accumulator and float exactly.
using value_list = std::vector<double>;

// Element i of a plain array (see convert/staging.hpp), in which a 4-bit code has a whole byte.
inline double plain_value(const std::byte* plain, std::size_t i, dtype type) {
  const auto at = [&]<class T>(T) {
    return static_cast<double>(reinterpret_cast<const T*>(plain)[i]);
  };
  if (type == dtype::float32) return at(float{});
  if (is_real(type)) return ieee::widen(float_of(real_bits_at(plain, type, i)));
  if (type == dtype::int32) return at(std::int32_t{});
  if (type == dtype::int16) return at(std::int16_t{});
  if (type == dtype::uint16) return at(std::uint16_t{});
  return facts(type).min < 0 ? at(std::int8_t{}) : at(std::uint8_t{});
}

QARITH_IF_USED
value_list values_of(const tensor& t) {
  value_list all(t.size());
  alignas(float) std::byte spare[staging_chunk * sizeof(float)];
  for_each_chunk(t, {0, t.size()}, spare, [&](const std::byte* plain, interval elements) {
    for (std::size_t i = 0; i < elements.size(); ++i) {
      all[elements.begin + i] = plain_value(plain, i, t.type);
    }
  });
  return all;
}

// Zeros of either sign are the same, and so are all NaNs.
inline bool same_value(const double& a, const double& b) {
  const bool a_is_nan = is_nan(static_cast<float>(a));
  const bool b_is_nan = is_nan(static_cast<float>(b));
  return a_is_nan || b_is_nan ? a_is_nan == b_is_nan : a == b;
}

// An element's position on each axis, from its number in row-major order.
inline shape index_of(std::size_t element, const shape& dims) {
  shape index = dims;
  for (std::size_t i = dims.rank(); i-- > 0; element /= dims[i]) index[i] = element % dims[i];
  return index;
}

// The reverse, for the index of a trace.
inline std::size_t checked_element(const shape& index, const shape& dims) {
  bool inside = index.rank() == dims.rank();
  std::size_t element = 0;
  for (std::size_t i = 0; inside && i < index.rank(); ++i) {
    inside = index[i] < dims[i];
    element = element * dims[i] + index[i];
  }
  if (!inside) {
    fail("trace", {"index ", index.dims(), " is outside the result's shape ", dims.dims()});
  }
  return element;
}

inline void check_observed_shape(const layout& given, const shape& expected, const char* what,
                                 bool operand_is_channels_last = false) {
  if (!takes_shape(given, expected)) {
    fail("audit", {what, " have shape ", given.dims.dims(), " but need shape ", expected.dims()});
  }
  if (given.shapeless && operand_is_channels_last)
    validate_plain_range_order("audit", what, expected);
}

// The original floats of an operand of shape `dims`, if they were given.
QARITH_IF_USED
std::optional<value_list> originals_of(const tensor& given, const shape& dims,
                                       bool operand_is_channels_last = false) {
  if (given.type == dtype::other) return {};
  check_observed_shape(*given.layout, dims, "the original floats", operand_is_channels_last);
  return values_of(given);
}

// `p` is the tensor's encoding, or null.
inline tensor_summary summary_of(dtype type, const shape& dims, const parameters* p) {
  tensor_summary s{type, dims};
  if (p == nullptr || p->count == 0) return s;
  s = {type,       dims,       p->count,        p->axis,        p->block_size,
       *p->scales, *p->scales, *p->zero_points, *p->zero_points};
  for (std::size_t i = 1; i < p->count; ++i) {
    s.least_scale = least(s.least_scale, p->scales[i]);
    s.greatest_scale = most(s.greatest_scale, p->scales[i]);
    s.least_zero_point = least(s.least_zero_point, p->zero_points[i]);
    s.greatest_zero_point = most(s.greatest_zero_point, p->zero_points[i]);
  }
  return s;
}

// An operand as the caller gave it, with its codes in row-major order.
struct audited_codes {
  tensor_summary summary;
  const parameters& encoding;
  value_list elements;
};

QARITH_IF_USED
audited_codes audited(const encoded_tensor& x) {
  return {summary_of(x.type, x.dims(), &x.encoding), x.encoding, values_of(x)};
}

}  // namespace qarith::detail::inline QARITH_BUILD
