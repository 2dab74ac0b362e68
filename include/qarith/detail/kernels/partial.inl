// Loads and stores at the ragged end of an array.

// load_first for loops that seldom need it. Without a masked load its code is long.
__attribute__((noinline)) inline u8v load_first_unmasked(const void* from, std::size_t count) {
  return load_first(from, count);
}
QARITH_INLINE u8v load_first_apart(const void* from, std::size_t count) {
  return vector_bytes == cache_line ? load_first(from, count) : load_first_unmasked(from, count);
}

// The first `count` 32-bit lanes, or all if there are more; the rest are zero.
template <class V>
QARITH_INLINE V load_lanes(const void* from, std::size_t count) {
  return count >= lanes ? load<V>(from) : as<V>(load_first_apart(from, count * 4));
}

// Entries from `first` on of an array whose step is 1, or its one entry if the step is 0.
template <class V, class T>
QARITH_INLINE V load_parameters(const T* array, std::size_t step, std::size_t first,
                                std::size_t count) {
  return step == 0 ? broadcast<V>(array) : load_lanes<V>(array + first, count);
}

// The first `bytes` bytes, or all if there are more. A back end with masks has `store_masked`.
template <class V>
QARITH_INLINE void store_first(void* to, V v, std::size_t bytes) {
  if (bytes >= vector_bytes) [[likely]]
    return store(to, v);
  if constexpr (requires { store_masked(backend{}, to, v, bytes); }) {
    store_masked(backend{}, to, v, bytes);
  } else {
    std::uint8_t spilled[vector_bytes];
    store(spilled, v);
    copy_short<vector_bytes>(to, spilled, bytes);
  }
}

// The first Bytes of a vector. As lanes, since compilers may pass a plain memcpy through memory.
template <std::size_t Bytes>
QARITH_INLINE void store_piece(void* to, u32v v) {
  using quarter = std::uint32_t __attribute__((vector_size(vector_bytes / 4)));
  using half = std::uint32_t __attribute__((vector_size(vector_bytes / 2)));
  std::conditional_t<Bytes == vector_bytes, u32v,
                     std::conditional_t<Bytes == vector_bytes / 2, half, quarter>>
      piece;
  std::memcpy(&piece, &v, Bytes);
  store(to, piece);
}

// store_first for unrolled code, which it would bloat where there are no masks.
__attribute__((noinline)) inline void store_first_unmasked(void* to, u8v v, std::size_t bytes) {
  store_first(to, v, bytes);
}
QARITH_INLINE void store_first_apart(void* to, u8v v, std::size_t bytes) {
  vector_bytes == cache_line ? store_first(to, v, bytes) : store_first_unmasked(to, v, bytes);
}

// Whether a whole vector can be loaded from a place near the end of a row, and from those above it.
// That is so if the rows have no gaps between them and the load ends inside the matrix.
QARITH_INLINE bool can_overread(const code_matrix& x, const std::uint8_t* from) {
  return x.row_stride == x.columns &&
         static_cast<std::size_t>(from - x.data) + vector_bytes <= x.rows * x.columns;
}

// The last `count` codes of a row, from `from` on; the other bytes may hold anything.
QARITH_INLINE u8v load_row_end(const code_matrix& x, const std::uint8_t* from, std::size_t count) {
  if constexpr (vector_bytes == cache_line) return load_first(from, count);
  return can_overread(x, from) ? load<u8v>(from) : load_first_apart(from, count);
}
