// A tensor as the library sees it: typed, strided, and against a guard page.
#pragma once

#include <cstring>
#include <qarith/qarith.hpp>
#include <span>
#include <vector>

#include "support/catch.hpp"
#include "support/comparison.hpp"
#include "support/guarded_memory.hpp"
#include "support/layout.hpp"

namespace test {

// Element `offset` of an array of T, which may be packed nibbles.
template <class T, class Stored>
auto element(const Stored* data, std::size_t offset) {
  if constexpr (qarith::nibble_code<T>) {
    const int bits = data[offset / 2] >> offset % 2 * 4 & 0x0F;
    return bits > qarith::qmax<T> ? bits - 16 : bits;
  } else {
    return data[offset];
  }
}

template <class T>
class buffer {
 public:
  // Starts as junk, so that an element which is never written shows.
  explicit buffer(const dimensions& shape, layout arrangement = layout::dense)
      : shape_(shape),
        placement_(shape, arrangement),
        memory_(size_bytes(),
                arrangement == layout::after_guard ? guarded_end::front : guarded_end::back) {
    std::memset(data(), junk, size_bytes());
  }

  template <class Value>
  explicit buffer(const oracle::tensor<Value>& contents, layout arrangement = layout::dense)
      : buffer(contents.shape, arrangement) {
    const std::size_t count = contents.values.size();
    REQUIRE(count <= placement_.offsets.size());
    const std::size_t* const offsets = placement_.offsets.data();
    const Value* const values = contents.values.data();
    for (std::size_t i = 0; i < count; ++i) set(offsets[i], values[i]);
  }

  qarith::tensor_view<T> view() { return view_from(data()); }
  qarith::tensor_view<const T> view() const { return view_from<const stored>(data()); }

  // Requires these elements and untouched gaps between them. Leaves junk for the next call.
  template <class Value>
  void consume(const oracle::tensor<Value>& expected) {
    // Pointers, since iterators are slow in these unoptimised programs.
    const std::size_t count = placement_.offsets.size();
    const std::size_t* const offsets = placement_.offsets.data();
    oracle::tensor<Value> actual{shape_, std::vector<Value>(count)};
    Value* const values = actual.values.data();
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t offset = offsets[i];
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8_t code is a number
      values[i] = static_cast<Value>(element<T>(data(), offset));
      if constexpr (nibbles) {
        set(offset, junk >> offset % 2 * 4);
      } else {
        std::memset(data() + offset, junk, sizeof(T));
      }
    }
    if constexpr (nibbles) {
      // A view with no gaps has its spare last nibble written as 0.
      if (placement_.extent % 2 == 1 && placement_.extent == placement_.offsets.size()) {
        REQUIRE(element<T>(data(), placement_.extent) == 0);
        set(placement_.extent, junk >> 4);
      }
    }
    require_identical(actual, expected);
    REQUIRE(is_untouched());
  }

  bool is_untouched() const {
    // The first byte is junk, and each other equals the one before it.
    const auto* const bytes = static_cast<const unsigned char*>(memory_.data());
    return size_bytes() == 0 ||
           (bytes[0] == junk && std::memcmp(bytes, bytes + 1, size_bytes() - 1) == 0);
  }

 private:
  static constexpr unsigned char junk = 0xA5;

  static constexpr bool nibbles = qarith::nibble_code<T>;
  using stored = std::conditional_t<nibbles, std::uint8_t, T>;

  stored* data() const { return static_cast<stored*>(memory_.data()); }
  std::size_t size_bytes() const {
    return nibbles ? (placement_.extent + 1) / 2 : placement_.extent * sizeof(T);
  }

  template <class Value>
  void set(std::size_t offset, Value value) {
    if constexpr (nibbles) {
      const std::size_t shift = offset % 2 * 4;
      stored& both = data()[offset / 2];
      both = static_cast<stored>((both & 0xF0 >> shift) | (value & 0x0F) << shift);
    } else {
      data()[offset] = static_cast<T>(value);
    }
  }

  template <class Element>
  auto view_from(Element* first) const {
    if constexpr (nibbles) {
      return qarith::view_as<T>(first, std::span(shape_), std::span(placement_.strides));
    } else {
      return qarith::view(first, std::span(shape_), std::span(placement_.strides));
    }
  }

  dimensions shape_;
  placement placement_;
  guarded_memory memory_;
};

}  // namespace test
