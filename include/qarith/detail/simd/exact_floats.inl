// Float operations that no compiler flag can change. Written as C++ or as intrinsics, a multiply is
// fused into the next add, and -ffast-math turns divisions into reciprocals and forgets about NaN.

// Only these targets are known to round a vector's lanes as IEEE 754 says. Of the others, 32-bit
// Arm flushes subnormals and the x87 keeps extra digits, so they all work a lane at a time.
#if defined(QARITH_X86) || defined(QARITH_ARM) || defined(__wasm__)
QARITH_INLINE f32v multiply(f32v a, f32v b) { return opaque(a * b); }
QARITH_INLINE f32v add(f32v a, f32v b) { return opaque(a + b); }
#else
inline f32v multiply(f32v a, f32v b) {
  for (std::size_t i = 0; i < lanes; ++i) a[i] = ieee::multiply<float>(a[i], b[i]);
  return a;
}
inline f32v add(f32v a, f32v b) {
  for (std::size_t i = 0; i < lanes; ++i) a[i] = ieee::add<float>(a[i], b[i]);
  return a;
}
#endif

// greater(a, b) is a > b ? a : b, and lesser(a, b) is a < b ? a : b: NaN and equal zeros give b.
#if defined(QARITH_X86) && !defined(QARITH_EMULATE_X86)

#if defined(__AVX__)
inline constexpr bool three_operands = true;
#else
inline constexpr bool three_operands = vector_bytes > 16;
#endif

#define QARITH_EXACT(function, V, instruction)                                    \
  QARITH_INLINE V function(V a, V b) {                                            \
    if constexpr (three_operands) {                                               \
      asm("v" instruction " {%2, %1, %0|%0, %1, %2}" : "=v"(a) : "v"(a), "v"(b)); \
    } else {                                                                      \
      asm(instruction " {%1, %0|%0, %1}" : "+v"(a) : "v"(b));                     \
    }                                                                             \
    return a;                                                                     \
  }
QARITH_EXACT(divide, f32v, "divps")
QARITH_EXACT(divide, f64v, "divpd")
QARITH_EXACT(greater, f32v, "maxps")
QARITH_EXACT(lesser, f32v, "minps")
#undef QARITH_EXACT

#elif defined(QARITH_ARM)

QARITH_INLINE f32v divide(f32v a, f32v b) {
  asm("fdiv %0.4s, %1.4s, %2.4s" : "=w"(a) : "w"(a), "w"(b));
  return a;
}
QARITH_INLINE f64v divide(f64v a, f64v b) {
  asm("fdiv %0.2d, %1.2d, %2.2d" : "=w"(a) : "w"(a), "w"(b));
  return a;
}
QARITH_INLINE i32v exceeds(f32v a, f32v b) {
  i32v mask;
  asm("fcmgt %0.4s, %1.4s, %2.4s" : "=w"(mask) : "w"(a), "w"(b));
  return mask;
}

#else

template <class V>
QARITH_INLINE V divide(V a, V b) {
  for (std::size_t i = 0; i < lane_count<V>; ++i) a[i] = ieee::divide(a[i], b[i]);
  return a;
}
// Compares as integers, since a comparison of floats may flush subnormals or forget about NaN.
QARITH_INLINE i32v exceeds(f32v a, f32v b) {
  const i32v infinity = splat<i32v>(infinity_bits);
  const i32v a_bits = opaque(as<i32v>(a));
  const i32v b_bits = opaque(as<i32v>(b));
  const i32v a_size = a_bits & INT32_MAX;
  const i32v b_size = b_bits & INT32_MAX;
  return ((a_bits < 0 ? -a_size : a_size) > (b_bits < 0 ? -b_size : b_size)) &
         (a_size <= infinity) & (b_size <= infinity);
}

#endif

#if !defined(QARITH_X86) || defined(QARITH_EMULATE_X86)
QARITH_INLINE f32v select(i32v mask, f32v a, f32v b) {
  return as<f32v>((mask & as<i32v>(a)) | (~mask & as<i32v>(b)));
}
QARITH_INLINE f32v greater(f32v a, f32v b) { return select(exceeds(a, b), a, b); }
QARITH_INLINE f32v lesser(f32v a, f32v b) { return select(exceeds(b, a), a, b); }
#endif
