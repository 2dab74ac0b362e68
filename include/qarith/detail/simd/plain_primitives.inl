// The primitives that 16-byte back ends leave to the compiler.

// a * b + c with one rounding or two, whichever is faster. It never decides a result, and
// may even flush subnormals: quantize.inl allows for that.
QARITH_INLINE f32v estimate_multiply_add(f32v a, f32v b, f32v c) { return a * b + c; }

// Reads only `count` bytes. The other lanes hold zeros.
QARITH_INLINE u8v load_first(const void* from, std::size_t count) {
  return as<u8v>(load_short(static_cast<const std::uint8_t*>(from), count));
}

// Sixteen bytes for each segment of a vector, from places `stride` apart.
QARITH_INLINE u8v load_segments(const std::uint8_t* from, std::size_t /*stride*/) {
  return load<u8v>(from);
}

// An aligned store that may bypass the cache, and the fence that must follow the last one.
// It takes integers, because the x87 changes any bits that look like a signalling NaN.
QARITH_INLINE void store_uncached(void* to, u8v v) { store(to, v); }
QARITH_INLINE void finish_uncached_stores() {}

// Half a vector of bytes, each as a 16-bit number.
QARITH_INLINE u16v load_as_words(const std::uint8_t* from) {
  return as<u16v>(zip<0>(as<u8v>(two_words{load<std::uint64_t>(from), 0}), u8v{}));
}

QARITH_INLINE i16v load_as_words(const std::int8_t* from) {
  return as<i16v>(load_as_words(reinterpret_cast<const std::uint8_t*>(from)) << 8) >> 8;
}

// `lanes` bfloat16 values, as floats.
QARITH_INLINE f32v load_bfloat16(const void* from) {
  return as<f32v>(zip<0>(u16v{}, as<u16v>(two_words{load<std::uint64_t>(from), 0})));
}

// `lanes` integers of any width. Each is copied into the top of its lane, then shifted down.
template <class T>
QARITH_INLINE i32v load_widened(const T* from) {
  if constexpr (sizeof(T) == 4) {
    return load<i32v>(from);
  } else {
    using packed = std::conditional_t<sizeof(T) == 1, std::uint32_t, std::uint64_t>;
    u16v halves = as<u16v>(two_words{load<packed>(from), 0});
    if constexpr (sizeof(T) == 1) halves = as<u16v>(zip<0>(as<u8v>(halves), as<u8v>(halves)));
    using wide = std::conditional_t<std::is_signed_v<T>, i32v, u32v>;
    return as<i32v>(as<wide>(zip<0>(halves, halves)) >> (32 - 8 * sizeof(T)));
  }
}
