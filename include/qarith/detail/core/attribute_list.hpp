// The lists of a conv_geometry or a pool_geometry: shapes whose errors name their attribute.
#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <utility>

#include "../../types.hpp"

namespace qarith::detail {

template <const char* Name>
class attribute_list : public shape {
  // One entry, from an integer of any type.
  struct validated_entry {
    template <std::integral Integer>
    QARITH_INLINE constexpr validated_entry(Integer number)  // NOLINT(google-explicit-constructor)
        : value(static_cast<std::size_t>(number)) {
      if (std::cmp_less(+number, 0)) fail(Name, {"the entry ", number, " must not be negative"});
      if (std::cmp_not_equal(+number, value)) {
        fail(Name, {"the entry ", number, " overflows size_t"});
      }
    }
    std::size_t value;
  };

  template <class Range>
  QARITH_INLINE constexpr void append_all(const Range& entries) {
    for (const validated_entry entry : entries) push_back(entry);
  }

 public:
  QARITH_INLINE constexpr attribute_list() noexcept = default;
  QARITH_INLINE constexpr attribute_list(std::initializer_list<validated_entry> entries) {
    append_all(entries);
  }
  template <class Range>
    requires std::integral<std::iter_value_t<decltype(std::begin(std::declval<const Range&>()))>>
  QARITH_INLINE constexpr attribute_list(const Range& entries) {  // NOLINT: converts as shape does
    append_all(entries);
  }

  QARITH_INLINE constexpr void push_back(validated_entry entry) {
    if (rank() == max_rank) fail(Name, {"the list must not have more than ", max_rank, " entries"});
    shape::push_back(entry.value);
  }
};

inline constexpr char kernel_shape_name[] = "kernel_shape";
inline constexpr char strides_name[] = "strides";
inline constexpr char pads_name[] = "pads";
inline constexpr char dilations_name[] = "dilations";

using kernel_list = attribute_list<kernel_shape_name>;
using stride_list = attribute_list<strides_name>;
using pad_list = attribute_list<pads_name>;
using dilation_list = attribute_list<dilations_name>;

}  // namespace qarith::detail
