// What a tensor_view holds, and how one is made: borrowing its elements, or keeping them alive.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "containers.hpp"
#include "layout.hpp"

namespace qarith::inline QARITH_RELEASE {
template <class T>
class tensor_view;
}

namespace qarith::detail {

// Its members are spelt out so that they are always inlined: see QARITH_INLINE.
struct view_state {
  // `keeper` is one shared_ptr, or is left out: even passing a null one slows an unoptimised
  // caller.
  template <class... Owner>
  QARITH_INLINE view_state(void* first, dtype element, const detail::layout& l,
                           const Owner&... keeper) noexcept
      : data(first), type(element), layout(l), owner(keeper...) {}
  QARITH_INLINE view_state(const view_state&) noexcept = default;
  QARITH_INLINE view_state& operator=(const view_state&) noexcept = default;
  QARITH_INLINE ~view_state() = default;

  void* data;
  dtype type;
  detail::layout layout;
  std::shared_ptr<const void> owner;  // null unless the view keeps its elements alive
};

inline constexpr layout empty_layout{{0}, {1}, 0, 0};

template <class T>
concept is_any = one_of<T, any_type>;

template <class Like, class T>
using const_like = std::conditional_t<std::is_const_v<Like>, const T, T>;

// What the pointer of a tensor_view<T> points to.
template <class T>
using stored = const_like<
    T, std::conditional_t<packed_code<T>, std::uint8_t, std::conditional_t<is_any<T>, void, T>>>;

template <class From, class To>
concept converts_to =
    !std::same_as<From, To> && (std::is_const_v<To> || !std::is_const_v<From>) &&
    (one_of<From, std::remove_const_t<To>> || (is_any<To> && dtype_of<From> != dtype::other));

template <class X>
inline constexpr bool is_view = false;
template <class T>
inline constexpr bool is_view<tensor_view<T>> = true;

template <class B>
concept byte_storage = one_of<B, std::uint8_t, std::int8_t, char, std::byte, void>;

inline namespace QARITH_BUILD {

constexpr std::size_t bytes_for(std::size_t elements, dtype type) {
  return static_cast<std::size_t>((std::uint64_t{elements} * facts(type).bits + 7) / 8);
}

template <class T>
const layout& layout_in(const tensor_view<T>& v) {
  return access::state(v).layout;
}

QARITH_INLINE void check_aligned(const void* first, std::size_t alignment, dtype type) {
  if (reinterpret_cast<std::uintptr_t>(first) % alignment != 0) {
    fail("view", {"the pointer is not aligned for elements of type ", name(type),
                  ": copy them to an array of that type"});
  }
}

template <class T, class... Owner>
tensor_view<T> view_at(T* first, const layout& l, const Owner&... owner) {
  static_assert(!std::is_void_v<T>, "qarith: a void pointer needs view(pointer, dtype, shape)");
  if constexpr (!std::is_void_v<T>) check_aligned(first, alignof(T), dtype_of<T>);
  return access::make<tensor_view<T>>(first, dtype_of<T>, l, owner...);
}

// The same elements and owner.
template <class T>
tensor_view<T> with_layout(const tensor_view<T>& v, const layout& l) {
  return access::make<tensor_view<T>>(v.data(), v.type(), l, access::state(v).owner);
}

// A view of any tensor argument, for the length of a call.
template <class T>
const tensor_view<T>& as_view(const tensor_view<T>& v) {
  return v;  // NOLINT(bugprone-return-const-ref-from-parameter): callers hold the view
}

template <container X>
  requires(!is_view<std::remove_cvref_t<X>>)
auto as_view(X&& x) {
  return view_at(first_element(x), layout_of(x));
}

template <class X>
using element_of =
    typename std::remove_cvref_t<decltype(as_view(std::declval<X&>()))>::element_type;

// A view that may outlive the expression that it was made in.
template <class X>
tensor_view<element_of<X>> kept(X&& x) {
  if constexpr (is_view<std::remove_cvref_t<X>>) {
    return x;
  } else if constexpr (!is_owning_temporary<X>()) {
    return as_view(x);
  } else if constexpr (can_be_kept<X>()) {
    const auto owner = std::make_shared<std::remove_cvref_t<X>>(std::forward<X>(x));
    X& moved = *owner;
    return view_at(first_element(moved), layout_of(moved), owner);
  } else {
    static_assert(can_be_kept<X>(), "qarith: this temporary cannot be kept alive: give it a name");
    return {};
  }
}

// The same for a container that is about to take another shape.
template <class X>
auto kept_in_order(X&& x) {
  static_assert(has_one_order<std::remove_reference_t<X>>(),
                "qarith: this container has a shape and strides of its own: use view(container)");
  return kept(std::forward<X>(x));
}

// `wanted` counts the elements of `whole`, a view of a Container. Two kinds of those may have gaps.
template <class Container, class T>
void reshape(tensor_view<T>& whole, const layout& wanted) {
  layout& own = access::state_to_change(whole).layout;
  if constexpr (mdspan_like<Container> || eigen_like<Container>) {
    const std::size_t step = even_step("view", "a container", own);
    own = step == 1 ? wanted : spaced(wanted.dims, wanted.strides, step);
  } else {
    own = wanted;
  }
}

template <class T, class Byte>
auto bytes_as(Byte* bytes, const layout& l, const std::shared_ptr<const void>& owner) {
  static_assert(byte_storage<Byte> && (packed_code<T> || facts(dtype_of<T>).bits == 8),
                "qarith: view_as reads bytes as 2-bit, 4-bit or 8-bit codes; for halves use "
                "view(pointer, dtype, shape)");
  return access::make<tensor_view<const_like<Byte, T>>>(bytes, dtype_of<T>, l, owner);
}

// Bytes may hold any type. So may a uint16_t or a type that qarith does not know, such as another
// library's half, if it has the size of one element. Other memory holds what its C++ type says.
template <class Held>
auto memory_as(dtype type, Held* first, const layout& l, const std::shared_ptr<const void>& owner) {
  if (!is_element_type(type)) {
    fail("view", {"dtype ", static_cast<int>(type), " is not one of qarith's element types"});
  }
  if constexpr (!byte_storage<Held>) {
    static_assert(sizeof(Held) <= 4 && !std::is_pointer_v<Held>,
                  "qarith: no dtype has elements like these: pass a container or its data(), not "
                  "its address, and cast raw storage to void*");
    constexpr bool just_bits = dtype_of<Held> == dtype::other || one_of<Held, std::uint16_t>;
    if (just_bits ? 8 * sizeof(Held) != facts(type).bits : dtype_of<Held> != type) {
      fail("view", {"the C++ type of the elements is not ", name(type),
                    ": pass their own dtype, or cast raw storage to void*"});
    }
  }
  check_aligned(first, bytes_for(1, type), type);
  return access::make<tensor_view<const_like<Held, any_type>>>(first, type, l, owner);
}

// A container's memory must be exactly the row-major elements of another type.
template <class T>
void check_filled(const char* operation, const tensor_view<T>& whole, dtype type,
                  const layout& wanted) {
  const std::size_t needed = bytes_for(wanted.size, type);
  const std::size_t held = whole.size() * sizeof(T);
  if (needed != held || !layout_in(whole).dense) {
    fail(operation, {"shape ", wanted.dims.dims(), " of ", name(type), " needs ", needed,
                     " bytes with no gaps but the range has ", held});
  }
}

inline layout transposed_layout(const layout& l) {
  const std::size_t rank = l.dims.rank();
  if (rank < 2) fail("transposed", {"shape ", l.dims.dims(), " needs rank 2 or more"});
  const auto swapped = [rank](const shape& original) {
    shape s = original;
    s[rank - 1] = original[rank - 2];
    s[rank - 2] = original[rank - 1];
    return s;
  };
  layout result = strided(swapped(l.dims), swapped(l.strides));
  result.permutation = axis_permutation::transposed;
  return result;
}

// Moves one axis to another place. The others keep their order.
inline layout with_axis_moved(const layout& l, std::size_t from, std::size_t to) {
  const auto moved = [&](shape s) {
    const std::size_t kept = s[from];
    for (std::size_t i = from; i < to; ++i) s[i] = s[i + 1];
    for (std::size_t i = from; i > to; --i) s[i] = s[i - 1];
    s[to] = kept;
    return s;
  };
  return strided(moved(l.dims), moved(l.strides));
}

// [N, spatial axes..., C] as [N, C, spatial axes...], and back.
inline layout channels_second(const layout& l) {
  if (l.dims.rank() < 3) {
    fail("channels_last", {"shape ", l.dims.dims(), " must be [N, spatial axes..., C]"});
  }
  layout result = with_axis_moved(l, l.dims.rank() - 1, 1);
  result.permutation = axis_permutation::channels_last;
  return result;
}
inline layout channels_innermost(const layout& l) {
  return with_axis_moved(l, 1, l.dims.rank() - 1);
}

}  // namespace QARITH_BUILD
}  // namespace qarith::detail
