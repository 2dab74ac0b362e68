// Vector types of `vector_bytes` bytes, and the operations that need no particular instruction.

using f32v = float __attribute__((vector_size(vector_bytes)));
using f64v = double __attribute__((vector_size(vector_bytes)));
using i32v = std::int32_t __attribute__((vector_size(vector_bytes)));
using u32v = std::uint32_t __attribute__((vector_size(vector_bytes)));  // for sums that may wrap
using i16v = std::int16_t __attribute__((vector_size(vector_bytes)));
using u16v = std::uint16_t __attribute__((vector_size(vector_bytes)));
using i8v = std::int8_t __attribute__((vector_size(vector_bytes)));
using u8v = std::uint8_t __attribute__((vector_size(vector_bytes)));

inline constexpr std::size_t lanes = vector_bytes / 4;
inline constexpr std::size_t vectors_per_panel = panel_columns / lanes;
inline constexpr double product_cost = vector_bytes == 64 ? 1 : vector_bytes == 32 ? 2.5 : 5;

template <class V>
using lane_of = std::remove_cvref_t<decltype(std::declval<V>()[0])>;
template <class V>
inline constexpr std::size_t lane_count = sizeof(V) / sizeof(lane_of<V>);

// Hides how a value was made. On x86-64 and AArch64 that costs nothing.
template <class V>
QARITH_INLINE V opaque(V v) {
#if defined(QARITH_X86) && !defined(QARITH_EMULATE_X86)
  asm("" : "+v"(v));
  return v;
#elif defined(QARITH_ARM)
  asm("" : "+w"(v));
  return v;
#else
  const volatile V stored = v;  // an asm with a memory operand crashes GCC 12 for 32-bit Arm
  return stored;
#endif
}

// Returns `v`, which must be in a register at this point. It emits no instruction, and the compiler
// can neither reorder two calls nor see that the result equals the argument. That keeps
// accumulators out of the stack frame in two ways:
// - After each multiply-accumulate, it fixes their order. Otherwise compilers start later loads
//   and multiplies early, and run out of registers.
// - After a loop, it ends the accumulators' live ranges. Otherwise the code that follows can make
//   the loop maintain a second copy of each.
// tests/platforms/check_spills.py checks the result.
template <class V>
QARITH_INLINE V pin_to_register(V v) {
#if defined(QARITH_X86) && !defined(QARITH_EMULATE_X86)
  asm volatile("" : "+v"(v));
#elif defined(QARITH_ARM)
  asm volatile("" : "+w"(v));
#endif
  return v;
}

// The same for an accumulator that is a struct of two vectors.
template <class Pair>
  requires std::is_class_v<Pair>
QARITH_INLINE Pair pin_to_register(Pair pair) {
  return {pin_to_register(pair.low), pin_to_register(pair.high)};
}

// The same for each element of an array.
template <class V, std::size_t Count>
QARITH_INLINE void pin_to_registers(V (&accumulators)[Count]) {
  QARITH_UNROLL for (V& element : accumulators) element = pin_to_register(element);
}
template <class V, std::size_t Rows, std::size_t Columns>
QARITH_INLINE void pin_to_registers(V (&accumulators)[Rows][Columns]) {
  QARITH_UNROLL for (std::size_t r = 0; r < Rows; ++r) pin_to_registers(accumulators[r]);
}

// Declares every vector register overwritten, and emits no instruction. Constants and other values
// that outlive this point move to memory, so accumulators that start after it do not compete with
// them for registers. AVX-512's tiles leave registers unused, and do not need it.
QARITH_INLINE void clobber_vector_registers() {
#if defined(QARITH_X86) && !defined(QARITH_EMULATE_X86)
  if constexpr (vector_bytes < 64) {
    asm volatile("" ::
                     : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
                       "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
  }
#elif defined(QARITH_ARM)
  asm volatile("" ::
                   : "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11",
                     "v12", "v13", "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22",
                     "v23", "v24", "v25", "v26", "v27", "v28", "v29", "v30", "v31");
#endif
}

// as<V>(v) is the same bits as another type of vector.
#if defined(__arm__)
// Clang turns tests of floats' bits back into comparisons, which may then flush subnormals.
template <class To, class From>
QARITH_INLINE To as(From v) {
  if constexpr (std::is_same_v<From, f32v>) return opaque(reinterpret_cast<To>(v));
  return reinterpret_cast<To>(v);
}
#else
// A cast of a vector does just that, and compiles faster than a function that makes one.
template <class To>
using as = To;
#endif

template <class V>
QARITH_INLINE V load(const void* from) {
  V v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

template <class V>
QARITH_INLINE void store(void* to, V v) {
  std::memcpy(to, &v, sizeof v);
}

template <class V, class T>
QARITH_INLINE V splat(T x) {
  if constexpr (std::is_same_v<V, f32v>) {
    return as<f32v>(u32v{} +
                    __builtin_bit_cast(std::uint32_t, x));  // from a float or its bits; keeps -0
  } else {
    return V{} + static_cast<lane_of<V>>(x);
  }
}

// Unlike a sum of pointers, this may lie outside every array.
QARITH_INLINE const void* address_after(const void* at, std::size_t distance) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(at) + distance);
}

// Asks for the cache lines that a stream, now at these Bytes, will soon reach. It cannot fault.
template <std::size_t Bytes>
QARITH_INLINE void prefetch_ahead(const void* at, std::size_t distance) {
  QARITH_UNROLL for (std::size_t i = 0; i < Bytes; i += cache_line) {
    __builtin_prefetch(address_after(at, distance + i));
  }
}

// Hides from the compiler that an offset or a pointer grows evenly. GCC would otherwise count each
// address that is made from it in a variable of its own, and keep the dozen of them on the stack.
template <class T>
QARITH_INLINE void keep_as_one_counter(T& position) {
  asm("" : "+r"(position));
}

using two_words = std::uint64_t __attribute__((vector_size(16)));

// The first `count` bytes, from 1 up, or 16 if there are more; the rest are zero. Overlapping loads
// build it in registers, since a load that follows several small stores would stall.
inline two_words load_short(const std::uint8_t* from, std::size_t count) {
  using word = std::uint64_t;
  if (count >= 16) return load<two_words>(from);
  if (count > 8)
    return two_words{load<word>(from), load<word>(from + count - 8) >> (128 - 8 * count)};
  if (count >= 4) {
    const word last = load<std::uint32_t>(from + count - 4);
    return two_words{load<std::uint32_t>(from) | last << (8 * count - 32), 0};
  }
  const word middle = word{from[count / 2]} << (count / 2 * 8);
  return two_words{from[0] | middle | word{from[count - 1]} << (8 * count - 8), 0};
}

// Four bytes in every lane.
template <class V>
QARITH_INLINE V broadcast(const void* from) {
  return as<V>(splat<u32v>(load<std::uint32_t>(from)));
}

// For integers only.
template <class V>
QARITH_INLINE V lane_min(V a, V b) {
  return a < b ? a : b;
}
template <class V>
QARITH_INLINE V lane_max(V a, V b) {
  return a < b ? b : a;
}

QARITH_INLINE f32v to_float(i32v v) { return __builtin_convertvector(v, f32v); }

// Lane i of a shuffle's result is lane Pattern::source(i, n) of a followed by b, each of n lanes.
template <class Pattern, class V, class Lanes = std::make_index_sequence<lane_count<V>>>
struct pattern_lanes;
template <class Pattern, class V, std::size_t... Index>
struct pattern_lanes<Pattern, V, std::index_sequence<Index...>> {
  // Not a constant: nvcc cannot evaluate vectors.
  QARITH_INLINE static V sources() {
    return V{static_cast<lane_of<V>>(Pattern::source(Index, sizeof...(Index)))...};
  }
#if defined(__clang__)
  QARITH_INLINE static V shuffle(V a, V b) {
    return __builtin_shufflevector(a, b, Pattern::source(Index, sizeof...(Index))...);
  }
#endif
};

template <class Pattern, class V>
QARITH_INLINE V shuffle(V a, V b) {
#if defined(__clang__)
  return pattern_lanes<Pattern, V>::shuffle(a, b);
#else
  return __builtin_shuffle(a, b, pattern_lanes<Pattern, V>::sources());
#endif
}

struct same_lane_pattern {
  static constexpr std::size_t source(std::size_t i, std::size_t /*n*/) { return i; }
};
template <class V>
QARITH_INLINE V iota() {
  return pattern_lanes<same_lane_pattern, V>::sources();
}

struct alternate_pattern {
  static constexpr std::size_t source(std::size_t i, std::size_t n) { return i + i % 2 * n; }
};
// The high 16 bits of each 32-bit lane of a, and of b, in turn.
template <class V>
QARITH_INLINE i16v alternate_high_halves(V a, V b) {
  return shuffle<alternate_pattern>(as<i16v>(as<u32v>(a) >> 16), as<i16v>(b));
}

// Interleaves the low or the high halves of each 16 bytes, `Run` lanes at a time.
template <std::size_t Half, std::size_t Run>
struct zip_pattern {
  static constexpr std::size_t source(std::size_t i, std::size_t n) {
    const std::size_t segment = n * 16 / vector_bytes;
    const std::size_t j = i % segment;
    return i - j + Half * segment / 2 + j / (2 * Run) * Run + j % Run + j / Run % 2 * n;
  }
};
template <std::size_t Half, std::size_t Run = 1, class V>
QARITH_INLINE V zip(V a, V b) {
  return shuffle<zip_pattern<Half, Run>>(a, b);
}

// The even (`Parity` 0) or the odd 16-byte segments of two vectors of 32-bit lanes.
template <std::size_t Parity>
struct alternate_segments_pattern {
  static constexpr std::size_t source(std::size_t i, std::size_t /*n*/) {
    return i / 4 * 8 + Parity * 4 + i % 4;
  }
};

// Reorders 16-byte segments: segment s of v[q] becomes segment 4s + q of the whole array.
QARITH_INLINE void transpose_segments(u32v (&v)[4]) {
  using even = alternate_segments_pattern<0>;
  using odd = alternate_segments_pattern<1>;
  constexpr std::size_t round_count = vector_bytes / 32;  // log2 of the number of segments
  QARITH_UNROLL for (std::size_t round = 0; round != round_count; ++round) {
    const u32v reordered[] = {shuffle<even>(v[0], v[1]), shuffle<even>(v[2], v[3]),
                              shuffle<odd>(v[0], v[1]), shuffle<odd>(v[2], v[3])};
    QARITH_UNROLL for (std::size_t q = 0; q < 4; ++q) v[q] = reordered[q];
  }
}

template <std::size_t Distance>
struct swap_pattern {
  static constexpr std::size_t source(std::size_t i, std::size_t /*n*/) { return i ^ Distance; }
};

// Fills each Group of lanes with its first.
template <std::size_t Group>
struct first_of_each_pattern {
  static constexpr std::size_t source(std::size_t i, std::size_t /*n*/) { return i - i % Group; }
};

struct even_lanes_pattern {
  static constexpr std::size_t source(std::size_t i, std::size_t /*n*/) { return 2 * i; }
};

// The first or the second half of the lanes, as doubles.
template <class V>
QARITH_INLINE f64v to_doubles(V v, std::size_t half) {
  using half_vector __attribute__((vector_size(vector_bytes / 2))) = lane_of<V>;
  half_vector part;
  std::memcpy(&part, reinterpret_cast<const char*>(&v) + half * sizeof part, sizeof part);
  return __builtin_convertvector(part, f64v);
}

enum class fold { sum, max };

template <fold How, class V>
QARITH_INLINE V folded(V a, V b) {
  return How == fold::sum ? a + b : lane_max(a, b);
}

// The sum or the maximum of the 32-bit lanes.
template <fold How, std::size_t Distance = lanes / 2, class V>
QARITH_INLINE lane_of<V> reduce(V v) {
  if constexpr (Distance == 0) {
    return v[0];
  } else {
    return reduce<How, Distance / 2>(folded<How>(v, shuffle<swap_pattern<Distance>>(v, v)));
  }
}

// The same for four vectors, in the first four lanes. One alone would cost almost as much.
template <fold How = fold::sum, class V>
QARITH_INLINE V totals_of_four(const V (&v)[4]) {
  const V first = folded<How>(zip<0>(v[0], v[1]), zip<1>(v[0], v[1]));
  const V second = folded<How>(zip<0>(v[2], v[3]), zip<1>(v[2], v[3]));
  V totals = folded<How>(zip<0, 2>(first, second), zip<1, 2>(first, second));
  if constexpr (lanes > 4)
    totals = folded<How>(totals, shuffle<swap_pattern<4 % lanes>>(totals, totals));
  if constexpr (lanes > 8)
    totals = folded<How>(totals, shuffle<swap_pattern<8 % lanes>>(totals, totals));
  return totals;
}
