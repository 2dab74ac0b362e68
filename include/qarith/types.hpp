/// @file
/// What a tensor is made of: an element type, and a shape.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <span>
#include <type_traits>
#include <vector>

#include "detail/core/access.hpp"
#include "detail/core/fail.hpp"
#include "detail/core/small_floats.hpp"

namespace qarith::inline QARITH_RELEASE {

namespace detail {
// The base of each small float. As plain aggregates, they would let a cast such as float16(1.5F)
// compile, and take its number for their bits.
struct small_float_base {
  small_float_base() = default;
  template <std::convertible_to<float> Number>
  explicit small_float_base(Number /*x*/) {
    static_assert(sizeof(Number) == 0,
                  "qarith: a half or a float8 is not made by a cast: round_to<T>(x) rounds a "
                  "value, and std::bit_cast<T>(bits) takes its bits");
  }
};
}  // namespace detail

/// Signed 4-bit codes, two to a byte, low nibble first. It only names a type: see view_as().
struct int4 {};
/// Unsigned 4-bit codes, packed as int4 is.
struct uint4 {};
/// Signed 2-bit codes, four to a byte, lowest bits first. It only names a type: see view_as().
struct int2 {};
/// Unsigned 2-bit codes, packed as int2 is.
struct uint2 {};
/// Codes of 0, 0.5, 1, 1.5, 2, 3, 4 and 6, with a sign in bit 3, packed as int4 is.
struct float4_e2m1 {};
/// The storage of an IEEE 754 binary16. round_to() makes one from a float.
struct float16 : detail::small_float_base {
  using small_float_base::small_float_base;
  std::uint16_t bits;  ///< A sign, 5 bits of exponent and 10 of fraction.
  /// The same value, exactly.
  QARITH_INLINE constexpr operator float() const noexcept {  // NOLINT: loses nothing
    return detail::float_of(detail::widened_bits(bits, detail::float16_fields));
  }
};
/// The storage of a bfloat16, which is the top half of a float.
struct bfloat16 : detail::small_float_base {
  using small_float_base::small_float_base;
  std::uint16_t bits;  ///< A sign, 8 bits of exponent and 7 of fraction.
  /// The same value, exactly.
  QARITH_INLINE constexpr operator float() const noexcept {  // NOLINT: loses nothing
    return detail::float_of(detail::widened_bits(bits, detail::bfloat16_fields));
  }
};
/// An 8-bit float code of at most 448, with NaN but no infinity.
struct float8_e4m3fn : detail::small_float_base {
  using small_float_base::small_float_base;
  std::uint8_t bits;  ///< A sign, 4 bits of exponent and 3 of fraction.
  /// The same value, exactly.
  QARITH_INLINE constexpr operator float() const noexcept {  // NOLINT: loses nothing
    return detail::float_of(detail::widened_bits(bits, detail::e4m3fn_fields));
  }
};
/// An 8-bit float code of at most 240, with no infinity, and NaN in place of -0.
struct float8_e4m3fnuz : detail::small_float_base {
  using small_float_base::small_float_base;
  std::uint8_t bits;  ///< A sign, 4 bits of exponent and 3 of fraction.
  /// The same value, exactly.
  QARITH_INLINE constexpr operator float() const noexcept {  // NOLINT: loses nothing
    return detail::float_of(detail::widened_bits(bits, detail::e4m3fnuz_fields));
  }
};
/// An 8-bit float code of at most 57344, with NaN and infinity.
struct float8_e5m2 : detail::small_float_base {
  using small_float_base::small_float_base;
  std::uint8_t bits;  ///< A sign, 5 bits of exponent and 2 of fraction.
  /// The same value, exactly.
  QARITH_INLINE constexpr operator float() const noexcept {  // NOLINT: loses nothing
    return detail::float_of(detail::widened_bits(bits, detail::e5m2_fields));
  }
};
/// An 8-bit float code of at most 57344, with no infinity, and NaN in place of -0.
struct float8_e5m2fnuz : detail::small_float_base {
  using small_float_base::small_float_base;
  std::uint8_t bits;  ///< A sign, 5 bits of exponent and 2 of fraction.
  /// The same value, exactly.
  QARITH_INLINE constexpr operator float() const noexcept {  // NOLINT: loses nothing
    return detail::float_of(detail::widened_bits(bits, detail::e5m2fnuz_fields));
  }
};
/// A scale that is a power of two.
struct float8_e8m0 : detail::small_float_base {
  using small_float_base::small_float_base;
  std::uint8_t bits;  ///< The exponent plus 127, or 255 for NaN.
  /// The same value, exactly.
  QARITH_INLINE constexpr operator float() const noexcept {  // NOLINT: loses nothing
    return detail::float_of(detail::widened_e8m0(bits));
  }
};
/// Stands for an element type that is known only at run time: see any_view and any_encoding.
struct any_type {};

/// An element type as a run-time value. Each has its number in ONNX's `TensorProto.DataType`, so
/// `static_cast<dtype>(number)` converts one. A number that is not listed here is an error wherever
/// it is used.
enum class dtype : std::int32_t {
  other = 0,             ///< Any other type, and the type of an empty object.
  float32 = 1,           ///< `float`
  uint8 = 2,             ///< `std::uint8_t`
  int8 = 3,              ///< `std::int8_t`
  uint16 = 4,            ///< `std::uint16_t`
  int16 = 5,             ///< `std::int16_t`
  int32 = 6,             ///< `std::int32_t`
  float16 = 10,          ///< qarith::float16
  bfloat16 = 16,         ///< qarith::bfloat16
  float8_e4m3fn = 17,    ///< qarith::float8_e4m3fn
  float8_e4m3fnuz = 18,  ///< qarith::float8_e4m3fnuz
  float8_e5m2 = 19,      ///< qarith::float8_e5m2
  float8_e5m2fnuz = 20,  ///< qarith::float8_e5m2fnuz
  uint4 = 21,            ///< qarith::uint4
  int4 = 22,             ///< qarith::int4
  float4_e2m1 = 23,      ///< qarith::float4_e2m1
  float8_e8m0 = 24,      ///< qarith::float8_e8m0
  uint2 = 25,            ///< qarith::uint2
  int2 = 26,             ///< qarith::int2
};

namespace detail {

struct dtype_facts {
  const char* name = "other";
  std::size_t bits = 0;
  std::int32_t min = 0, max = 0;  // of integer codes
  std::int32_t largest = 0;       // the largest value of float codes
};

// Indexed by the dtype's number. An empty row is an ONNX type that qarith does not support.
inline constexpr dtype_facts dtype_table[] = {
    {},
    {"float", 32},
    {"uint8", 8, 0, UINT8_MAX},
    {"int8", 8, INT8_MIN, INT8_MAX},
    {"uint16", 16, 0, UINT16_MAX},
    {"int16", 16, INT16_MIN, INT16_MAX},
    {"int32", 32, INT32_MIN, INT32_MAX},
    {},  // int64
    {},  // string
    {},  // bool
    {"float16", 16},
    {},  // double
    {},  // uint32
    {},  // uint64
    {},  // complex64
    {},  // complex128
    {"bfloat16", 16},
    {"float8_e4m3fn", 8, 0, 0, 448},
    {"float8_e4m3fnuz", 8, 0, 0, 240},
    {"float8_e5m2", 8, 0, 0, 57344},
    {"float8_e5m2fnuz", 8, 0, 0, 57344},
    {"uint4", 4, 0, 15},
    {"int4", 4, -8, 7},
    {"float4_e2m1", 4, 0, 0, 6},
    {"float8_e8m0", 8},
    {"uint2", 2, 0, 3},
    {"int2", 2, -2, 1},
};

// `type` must be an enumerator: is_element_type() validates a caller's.
QARITH_INLINE constexpr const dtype_facts& facts(dtype type) noexcept {
  return dtype_table[static_cast<std::size_t>(type)];
}

// True for every enumerator but dtype::other, and false for any other number.
QARITH_INLINE constexpr bool is_element_type(dtype type) noexcept {
  return static_cast<std::size_t>(type) < std::size(dtype_table) && facts(type).bits != 0;
}

QARITH_INLINE constexpr bool is_half(dtype type) noexcept {
  return type == dtype::float16 || type == dtype::bfloat16;
}
QARITH_INLINE constexpr bool is_real(dtype type) noexcept {
  return type == dtype::float32 || is_half(type);
}
QARITH_INLINE constexpr bool is_float_code(dtype type) noexcept {
  return (type >= dtype::float8_e4m3fn && type <= dtype::float8_e5m2fnuz) ||
         type == dtype::float4_e2m1;
}

// For a half or a float code.
QARITH_INLINE constexpr const float_fields& fields_of(dtype type) noexcept {
  return type == dtype::float16           ? float16_fields
         : type == dtype::bfloat16        ? bfloat16_fields
         : type == dtype::float8_e4m3fn   ? e4m3fn_fields
         : type == dtype::float8_e4m3fnuz ? e4m3fnuz_fields
         : type == dtype::float8_e5m2     ? e5m2_fields
         : type == dtype::float8_e5m2fnuz ? e5m2fnuz_fields
                                          : e2m1_fields;
}

// The compiler's own 16-bit floats. No macro says reliably which of their names exist, so they are
// recognised by their size, and told apart by whether they have the digits for 257.
template <class T>
concept native_half =
    !std::is_class_v<T> && !std::is_integral_v<T> && !std::is_enum_v<T> &&
    std::is_convertible_v<T, float> && sizeof(T) == 2 && requires { static_cast<T>(1.0F); };

template <class T>
inline constexpr dtype native_dtype = dtype::other;
template <native_half T>
inline constexpr dtype native_dtype<T> =
    static_cast<float>(static_cast<T>(257.0F)) > 256.5F ? dtype::float16 : dtype::bfloat16;

// A dimension or a stride, from an integer of any type.
struct extent {
  template <std::integral Integer>
  QARITH_INLINE constexpr extent(Integer n)  // NOLINT(google-explicit-constructor)
      : value(static_cast<std::size_t>(n)) {
    if constexpr (std::is_signed_v<Integer>) {
      if (n < 0) fail("view", {"dimension or stride ", n, " is negative"});
    }
    if constexpr (sizeof(Integer) > sizeof(std::size_t)) {
      if (static_cast<Integer>(value) != n) fail("view", {"dimension ", n, " overflows size_t"});
    }
  }
  std::size_t value;
};

}  // namespace detail

/// The dtype of the C++ type T, const or not. The compiler's own half types, such as `_Float16`
/// and `__bf16`, have those of float16 and bfloat16.
template <class T>
inline constexpr dtype dtype_of =
    detail::one_of<T, int4>              ? dtype::int4
    : detail::one_of<T, uint4>           ? dtype::uint4
    : detail::one_of<T, std::int8_t>     ? dtype::int8
    : detail::one_of<T, std::uint8_t>    ? dtype::uint8
    : detail::one_of<T, std::int16_t>    ? dtype::int16
    : detail::one_of<T, std::uint16_t>   ? dtype::uint16
    : detail::one_of<T, std::int32_t>    ? dtype::int32
    : detail::one_of<T, float>           ? dtype::float32
    : detail::one_of<T, float16>         ? dtype::float16
    : detail::one_of<T, bfloat16>        ? dtype::bfloat16
    : detail::one_of<T, int2>            ? dtype::int2
    : detail::one_of<T, uint2>           ? dtype::uint2
    : detail::one_of<T, float8_e4m3fn>   ? dtype::float8_e4m3fn
    : detail::one_of<T, float8_e4m3fnuz> ? dtype::float8_e4m3fnuz
    : detail::one_of<T, float8_e5m2>     ? dtype::float8_e5m2
    : detail::one_of<T, float8_e5m2fnuz> ? dtype::float8_e5m2fnuz
    : detail::one_of<T, float4_e2m1>     ? dtype::float4_e2m1
    : detail::one_of<T, float8_e8m0>     ? dtype::float8_e8m0
                                         : detail::native_dtype<std::remove_cv_t<T>>;

/// The type's name, such as "int8". The text lives as long as the program.
QARITH_INLINE constexpr const char* name(dtype type) noexcept {
  return detail::facts(detail::is_element_type(type) ? type : dtype::other).name;
}

/// One of the four float8 types of codes, or float4_e2m1.
template <class T>
concept float_code = detail::is_float_code(dtype_of<T>);
/// A type that codes may have: an integer of 2, 4, 8 or 16 bits, `std::int32_t`, or a float_code.
template <class T>
concept code_type = detail::facts(dtype_of<T>).max != 0 || float_code<T>;
/// float16 or bfloat16, or the compiler's own type for either.
template <class T>
concept half_type = detail::is_half(dtype_of<T>);
/// A type of codes that share their bytes: those of 2 or 4 bits.
template <class T>
concept packed_code = detail::one_of<T, int4, uint4, int2, uint2, float4_e2m1>;
/// int4 or uint4.
template <class T>
concept nibble_code = detail::one_of<T, int4, uint4>;
/// `std::int8_t` or `std::uint8_t`.
template <class T>
concept byte_code = detail::one_of<T, std::int8_t, std::uint8_t>;

/// The least code of an integer type T.
template <class T>
inline constexpr std::int32_t qmin = detail::facts(dtype_of<T>).min;
/// The greatest code of an integer type T.
template <class T>
inline constexpr std::int32_t qmax = detail::facts(dtype_of<T>).max;

/// The type that holds one code: T itself, or a byte for a packed_code.
template <class T>
using code_value =
    std::conditional_t<packed_code<T>, std::conditional_t<qmin<T> == 0, std::uint8_t, std::int8_t>,
                       std::remove_cv_t<T>>;

/// The float16, bfloat16 or float8 code nearest to x, ties to even. With `saturate`, infinity and
/// what overflows become the largest value; without, infinity, or NaN where the type has none.
/// By default only float8 saturates, as in ONNX. Each type converts back to float by itself.
template <class T>
  requires(detail::one_of<T, float16, bfloat16> || (float_code<T> && !packed_code<T>))
QARITH_INLINE constexpr T round_to(const float& x, bool saturate = float_code<T>) noexcept {
  T nearest;
  nearest.bits = static_cast<decltype(T::bits)>(
      detail::narrowed_bits(detail::bits_of(x), detail::fields_of(dtype_of<T>), saturate));
  return nearest;
}

/// The most axes that a tensor may have.
inline constexpr std::size_t max_rank = 8;

/// A tensor's dimensions, its strides or an index into it: one number for each axis, outermost
/// first. A negative number, or more than max_rank of them, is an error.
class shape {
  // Clang can use it in constant expressions only if it comes before the constructors.
  template <class Range>
  QARITH_INLINE constexpr void assign(const Range& numbers) {
    if (static_cast<std::size_t>(std::size(numbers)) > max_rank) {
      detail::fail("view", {"rank ", std::size(numbers), " is above the limit of ", max_rank});
    }
    for (const detail::extent number : numbers) dims_[rank_++] = number.value;
  }

 public:
  /// Of rank 0, which is the shape of a scalar.
  QARITH_INLINE constexpr shape() noexcept = default;
  /// From integers of any types, as in `{m, k}`.
  QARITH_INLINE constexpr shape(std::initializer_list<detail::extent> dims) { assign(dims); }
  /// Copies a range of integers, such as a `std::vector<std::int64_t>`.
  template <class Range>
    requires std::integral<std::iter_value_t<decltype(std::begin(std::declval<const Range&>()))>> &&
             (!std::is_base_of_v<shape, Range>)
  QARITH_INLINE constexpr shape(const Range& dims) {  // NOLINT(google-explicit-constructor)
    assign(dims);
  }

  /// How many axes there are.
  [[nodiscard]] QARITH_INLINE constexpr std::size_t rank() const noexcept { return rank_; }
  /// The numbers, for as long as this object lives.
  [[nodiscard]] QARITH_INLINE constexpr std::span<const std::size_t> dims() const& noexcept
      QARITH_LIFETIMEBOUND {
    return {dims_, rank_};
  }
  /// The same as a copy, which outlives a temporary shape.
  template <class Size = std::size_t>
  [[nodiscard]] QARITH_INLINE constexpr std::vector<Size> dims() const&& {
    return {begin(), end()};
  }
  /// The first number, so that a shape can be looped over or copied.
  [[nodiscard]] QARITH_INLINE constexpr const std::size_t* begin() const noexcept
      QARITH_LIFETIMEBOUND {
    return dims_;
  }
  /// Just past the last.
  [[nodiscard]] QARITH_INLINE constexpr const std::size_t* end() const noexcept
      QARITH_LIFETIMEBOUND {
    return dims_ + rank_;
  }
  /// The number for an axis, which must be below rank().
  QARITH_INLINE constexpr std::size_t operator[](std::size_t axis) const& noexcept {
    return dims_[axis];
  }
  /// The same, to change it.
  QARITH_INLINE constexpr std::size_t& operator[](std::size_t axis) & noexcept {
    return dims_[axis];
  }

  /// Adds an innermost axis.
  QARITH_INLINE constexpr void push_back(std::size_t dim) {
    if (rank_ == max_rank) detail::fail("view", {"rank 9 is above the limit of ", max_rank});
    dims_[rank_++] = dim;
  }

  /// Whether the ranks and all the numbers are equal.
  QARITH_INLINE constexpr bool operator==(const shape& other) const noexcept {
    bool same = rank_ == other.rank_;
    for (std::size_t i = 0; same && i < rank_; ++i) same = dims_[i] == other.dims_[i];
    return same;
  }

 private:
  std::size_t dims_[max_rank] = {};
  std::size_t rank_ = 0;
};

}  // namespace qarith::inline QARITH_RELEASE
