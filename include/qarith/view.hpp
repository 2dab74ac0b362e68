/// @file
/// Tensors in the caller's memory: a pointer, a shape and strides.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>

#include "detail/core/lifetime.hpp"
#include "detail/core/view_state.hpp"
#include "types.hpp"

namespace qarith::inline QARITH_RELEASE {

/// A tensor whose elements have type T, which is const if they are read-only. Make one with view().
///
/// It refers to the caller's elements, which must outlive it and all its copies. One that was made
/// from a temporary container, or that is the codes of a quantized_tensor, keeps its elements
/// alive instead. Moving a view copies it. Clang warns where it can see a view outlive its
/// elements.
template <class T>
class tensor_view {
 public:
  /// T.
  using element_type = T;
  /// `T*`; a pointer to bytes for 4-bit codes, and to void for any_type.
  using pointer = std::add_pointer_t<detail::stored<T>>;

  /// Empty, of shape [0].
  QARITH_INLINE tensor_view() noexcept : state_{nullptr, dtype_of<T>, detail::empty_layout} {}
  /// Shares the elements.
  QARITH_INLINE tensor_view(const tensor_view&) noexcept = default;
  /// Refers to other elements from now on. No element is written.
  QARITH_INLINE tensor_view& operator=(const tensor_view&) noexcept = default;
  QARITH_INLINE ~tensor_view() = default;

  /// Makes a view read-only, or makes its type a run-time one.
  template <class U>
    requires detail::converts_to<U, T>
  QARITH_INLINE tensor_view(const tensor_view<U>& other) noexcept  // NOLINT: loses nothing
      : state_(detail::access::state(other)) {}

  /// The first element.
  [[nodiscard]] QARITH_INLINE pointer data() const noexcept {
    return static_cast<pointer>(state_.data);
  }
  /// The type of the elements.
  [[nodiscard]] QARITH_INLINE dtype type() const noexcept { return state_.type; }
  /// How many elements there are.
  [[nodiscard]] QARITH_INLINE std::size_t size() const noexcept { return state_.layout.size; }
  /// Whether there are none.
  [[nodiscard]] QARITH_INLINE bool empty() const noexcept { return size() == 0; }
  /// How many axes there are.
  [[nodiscard]] QARITH_INLINE std::size_t rank() const noexcept { return shape().rank(); }
  /// The length of each axis.
  [[nodiscard]] QARITH_INLINE const qarith::shape& shape() const& noexcept QARITH_LIFETIMEBOUND {
    return state_.layout.dims;
  }
  /// The same as a copy, which outlives a temporary view.
  [[nodiscard]] QARITH_INLINE qarith::shape shape() const&& noexcept { return shape(); }
  /// The distance between neighbours along each axis, in elements.
  [[nodiscard]] QARITH_INLINE const qarith::shape& strides() const& noexcept QARITH_LIFETIMEBOUND {
    return state_.layout.strides;
  }
  /// The same as a copy, which outlives a temporary view.
  [[nodiscard]] QARITH_INLINE qarith::shape strides() const&& noexcept { return strides(); }

 private:
  friend detail::access;
  template <class... Owner>
  QARITH_INLINE tensor_view(const void* first, dtype element, const detail::layout& l,
                            const Owner&... owner)
      : state_{const_cast<void*>(first), element, l, owner...} {
    if (first == nullptr && l.size != 0) {
      detail::fail("view", {"the pointer is null but shape ", l.dims.dims(), " has elements"});
    }
  }

  detail::view_state state_;
};

/// A view whose element type is known only at run time. Every operator takes it, and throws if the
/// type is one that it would have refused to compile.
using any_view = tensor_view<any_type>;
/// The same for read-only elements.
using const_any_view = tensor_view<const any_type>;

/// Something that holds or refers to elements, and so can be viewed:
/// - a contiguous range, such as a `std::vector`, a `std::span` or an array, which has rank 1;
/// - a `std::mdspan` with a strided layout;
/// - one of Eigen's dense types, with its own strides. Its vectors have rank 1.
template <class X>
concept container = !detail::is_view<std::remove_cvref_t<X>> && detail::container<X>;

/// What operators take as a tensor: a tensor_view or a container. As an output, a range or an Eigen
/// vector of the right size takes the shape of the result, in row-major order. Beside a
/// channels-last input that is an error, unless both image layouts have the same order.
template <class X>
concept tensor_like = detail::is_view<std::remove_cvref_t<X>> || container<X>;

/// A pointer, and not an array that would decay to one.
template <class P>
concept element_pointer = detail::raw_pointer<P>;

inline namespace QARITH_BUILD {

/// Views elements with a stride for each axis, counted in elements, as in
/// `view(p, {m, k}, {row_stride, 1})`. An input may have strides of 0.
/// @throws error if the pointer is misaligned, or null with elements, or if the size overflows.
template <element_pointer P>
auto view(P&& data, const shape& dims, const shape& strides) {
  return detail::view_at(data, detail::strided(dims, strides));
}

/// Views row-major elements with no gaps.
/// @throws error if the pointer is misaligned, or null with elements, or if the size overflows.
template <element_pointer P>
auto view(P&& data, const shape& dims) {
  return detail::view_at(data, detail::inline_row_major(dims));
}

/// Views a container in its own shape. A temporary one is kept alive.
template <container X>
auto view(X&& elements) {
  auto whole = detail::kept(std::forward<X>(elements));
  detail::access::state_to_change(whole).layout.shapeless = false;
  return whole;
}

/// Views a range or a vector in another shape, row-major. A temporary one is kept alive.
/// @throws error unless the shape has exactly as many elements as the container.
template <container X>
auto view(X&& elements, const shape& dims) {
  auto whole = detail::kept_in_order(std::forward<X>(elements));
  const detail::layout wanted = detail::row_major(dims);
  if (wanted.size != whole.size()) {
    detail::fail("view", {"shape ", dims.dims(), " needs ", wanted.size,
                          " elements but the range has ", whole.size()});
  }
  detail::reshape<std::remove_reference_t<X>>(whole, wanted);
  return whole;
}

/// Views part of a range or a vector, with strides that count its elements.
/// @throws error if an element would lie outside the container.
template <container X>
auto view(X&& elements, const shape& dims, const shape& strides) {
  auto whole = detail::kept_in_order(std::forward<X>(elements));
  const detail::layout wanted = detail::strided(dims, strides);
  if (wanted.reach > whole.size()) {
    detail::fail("view", {"shape ", dims.dims(), " with strides ", strides.dims(), " needs ",
                          wanted.reach, " elements but the range has ", whole.size()});
  }
  detail::reshape<std::remove_reference_t<X>>(whole, wanted);
  return whole;
}

/// Views elements whose type is known only at run time: an any_view, or a const_any_view if the
/// pointer is to const. Strides count elements, also for 4-bit codes. The pointer is to void, to
/// bytes, to `type` itself, or to bits of the same size: `std::uint16_t` or another library's type.
/// @throws error for any other pointer, if `type` is not one of qarith's, if the pointer is null or
/// is not aligned for that type, or if the size overflows.
template <element_pointer P>
auto view(P&& data, std::same_as<dtype> auto type, const shape& dims, const shape& strides) {
  return detail::memory_as(type, data, detail::strided(dims, strides), nullptr);
}

/// The same for row-major elements with no gaps.
template <element_pointer P>
auto view(P&& data, std::same_as<dtype> auto type, const shape& dims) {
  return view(data, type, dims, detail::row_major(dims).strides);
}

/// The same for a range, such as a file's bytes. A temporary one is kept alive.
/// @throws error also unless it is contiguous and has exactly the bytes that the elements fill.
template <container X>
auto view(X&& elements, std::same_as<dtype> auto type, const shape& dims) {
  const auto whole = detail::kept_in_order(std::forward<X>(elements));
  const detail::layout wanted = detail::row_major(dims);
  auto made = detail::memory_as(type, whole.data(), wanted, detail::access::state(whole).owner);
  detail::check_filled("view", whole, type, wanted);
  return made;
}

/// Views bytes as codes of type T, of 2, 4 or 8 bits. Those that share a byte lie lowest bits
/// first, with no padding after a row. Dimensions and strides count codes, not bytes.
/// @throws error if the pointer is null and there are elements, or if the size overflows.
template <class T, element_pointer P>
auto view_as(P&& bytes, const shape& dims, const shape& strides) {
  return detail::bytes_as<T>(bytes, detail::strided(dims, strides), nullptr);
}

/// The same for row-major codes with no gaps.
template <class T, element_pointer P>
auto view_as(P&& bytes, const shape& dims) {
  return detail::bytes_as<T>(bytes, detail::row_major(dims), nullptr);
}

/// The same for a range of bytes. A temporary one is kept alive.
/// @throws error unless the range is contiguous and has exactly the bytes that the codes fill.
template <class T, container X>
auto view_as(X&& bytes, const shape& dims) {
  const auto whole = detail::kept_in_order(std::forward<X>(bytes));
  const detail::layout wanted = detail::row_major(dims);
  detail::check_filled("view_as", whole, dtype_of<T>, wanted);
  return detail::bytes_as<T>(whole.data(), wanted, detail::access::state(whole).owner);
}

/// Swaps the last two axes without moving data, which shows PyTorch's [N, K] weights as [K, N].
/// @throws error if the rank is below 2.
template <tensor_like X>
auto transposed(X&& matrix) {
  const auto given = detail::kept(std::forward<X>(matrix));
  return detail::with_layout(given, detail::transposed_layout(detail::layout_in(given)));
}

/// Shows images that are stored as [N, H, W, C] with ONNX's shape, [N, C, H, W], and moves no data.
/// This is the fast layout for convolution and pooling. There may be any number of spatial axes.
/// @throws error if the rank is below 3.
template <tensor_like X>
auto channels_last(X&& images) {
  const auto given = detail::kept(std::forward<X>(images));
  return detail::with_layout(given, detail::channels_second(detail::layout_in(given)));
}

/// A pointer's or a container's elements as channels-last images of shape [N, C, H, W]. It takes
/// the shape in ONNX's order, as conv_output_shape() gives it.
/// @throws error if the rank is below 3, or a container has another size.
template <class X>
auto view_channels_last(X&& elements, const shape& dims) {
  const shape stored =
      dims.rank() < 3 ? dims : detail::channels_innermost(detail::row_major(dims)).dims;
  return channels_last(view(std::forward<X>(elements), stored));
}

QARITH_FOR_BORROWED_CONTAINERS(QARITH_FORWARDING_OVERLOAD, view, (), ())
QARITH_FOR_BORROWED_CONTAINERS(QARITH_FORWARDING_OVERLOAD, view, (const shape& dims), (dims))
QARITH_FOR_BORROWED_CONTAINERS(QARITH_FORWARDING_OVERLOAD, view,
                               (const shape& dims, const shape& strides), (dims, strides))
QARITH_FOR_BORROWED_CONTAINERS(QARITH_FORWARDING_OVERLOAD, view,
                               (std::same_as<dtype> auto type, const shape& dims), (type, dims))
QARITH_FOR_BORROWED_CONTAINERS(QARITH_FORWARDING_OVERLOAD, view_as, (const shape& dims), (dims), T)
QARITH_FOR_BORROWED_CONTAINERS(QARITH_FORWARDING_OVERLOAD, view_channels_last, (const shape& dims),
                               (dims))
QARITH_FOR_BORROWED_TENSORS(QARITH_FORWARDING_OVERLOAD, transposed, (), ())
QARITH_FOR_BORROWED_TENSORS(QARITH_FORWARDING_OVERLOAD, channels_last, (), ())

}  // namespace QARITH_BUILD
}  // namespace qarith::inline QARITH_RELEASE
