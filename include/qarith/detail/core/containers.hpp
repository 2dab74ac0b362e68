// Finds the pointer and the layout of a caller's container. std::mdspan and Eigen's types are known
// by their members, so neither's header is needed.
#pragma once

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <span>
#include <type_traits>
#include <utility>

#include "layout.hpp"

namespace qarith::detail {

template <class P>
concept raw_pointer = std::is_pointer_v<std::remove_cvref_t<P>>;

template <class X>
concept mdspan_like = requires(X& x) {
  x.data_handle();
  x.mapping();
  x.extent(0);
};

template <class X>
concept eigen_like = requires(X& x) {
  { x.data() } -> raw_pointer;
  x.rowStride();
  x.colStride();
  std::remove_cvref_t<X>::IsVectorAtCompileTime;
};

// data() and size() do not show that the elements are adjacent or in order, so
// first_element() checks more.
template <class X>
concept has_data_and_size = requires(X& x) {
  { std::data(x) } -> raw_pointer;
  std::size(x);
};

template <class X>
concept container = mdspan_like<X> || eigen_like<X> || has_data_and_size<X>;

template <class X>
inline constexpr bool is_initializer_list = false;
template <class T>
inline constexpr bool is_initializer_list<std::initializer_list<T>> = true;

inline namespace QARITH_BUILD {

template <container X>
auto* first_element(X& x) {
  if constexpr (mdspan_like<X>) {
    using element = typename X::element_type;
    static_assert(X::is_always_strided() && std::same_as<typename X::reference, element&> &&
                      std::same_as<typename X::data_handle_type, element*>,
                  "qarith: an mdspan needs a strided layout and plain pointers to its elements");
    const auto origin = [&]<std::size_t... Axis>(std::index_sequence<Axis...>) {
      return x.empty() ? 0 : x.mapping()(static_cast<typename X::index_type>(Axis * 0)...);
    };
    return x.data_handle() + origin(std::make_index_sequence<X::rank()>{});
  } else if constexpr (eigen_like<X>) {
    return x.data();
  } else {
    static_assert(
        requires {
          { std::begin(x) } -> std::contiguous_iterator;
        },
        "qarith: data() and size() do not make a contiguous range: use view(pointer, shape, "
        "strides)");
    return std::data(x);
  }
}

template <container X>
layout layout_of(X& x) {
  if constexpr (mdspan_like<X>) {
    shape dims;
    shape strides;
    if constexpr (X::rank() != 0) {
      for (std::size_t i = 0; i < X::rank(); ++i) {
        dims.push_back(extent(x.extent(i)).value);
        strides.push_back(extent(x.stride(i)).value);
      }
    }
    return strided(dims, strides);
  } else if constexpr (eigen_like<X>) {
    if constexpr (X::IsVectorAtCompileTime != 0) {
      layout l = strided({x.size()}, {x.innerStride()});
      l.shapeless = true;
      return l;
    } else {
      return strided({x.rows(), x.cols()}, {x.rowStride(), x.colStride()});
    }
  } else {
    const std::size_t size = extent(std::size(x)).value;
    return {{size}, {1}, size, size, true, true};
  }
}

// Whether "the container's elements in order" has one meaning, so that it can take another shape.
// For a column-major matrix that could be the order of its indices or the order of its memory.
template <container X>
constexpr bool has_one_order() {
  if constexpr (eigen_like<X>) {
    return X::IsVectorAtCompileTime != 0 || X::IsRowMajor != 0;
  } else if constexpr (mdspan_like<X>) {
    return X::rank() <= 1;
  } else {
    return true;
  }
}

// Whether the elements may die with the container. X is as a forwarding reference deduces it.
template <container X>
constexpr bool is_owning_temporary() {
  using plain = std::remove_cvref_t<X>;
  if constexpr (std::is_lvalue_reference_v<X> || mdspan_like<X>) {
    return false;
  } else if constexpr (eigen_like<X>) {
    return std::is_base_of_v<typename plain::PlainObject, plain> ||
           !std::is_trivially_destructible_v<plain>;
  } else {
    return !std::ranges::enable_borrowed_range<plain>;
  }
}

// Whether moving such a temporary takes its elements along. An initializer_list leaves them behind,
// and so does an Eigen::Ref that made a copy of its own.
template <container X>
constexpr bool can_be_kept() {
  using plain = std::remove_cvref_t<X>;
  if constexpr (eigen_like<X>) {
    return std::is_base_of_v<typename plain::PlainObject, plain>;
  } else {
    return std::is_constructible_v<plain, X> && !is_initializer_list<plain>;
  }
}

}  // namespace QARITH_BUILD
}  // namespace qarith::detail
