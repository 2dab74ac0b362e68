// Transposes a matrix in vector tiles. Its elements are the lanes of Vector.

// Row i, column j of `from` becomes row j, column i of `to`. Strides are in bytes. A row of `from`
// has at least 16 bytes, and one of `to` at least a vector.
template <class Vector>
void transpose(const std::byte* from, std::size_t from_stride, std::byte* to, std::size_t to_stride,
               std::size_t rows, std::size_t columns) {
  constexpr std::size_t height = lane_count<Vector>;
  constexpr std::size_t size = vector_bytes / height;
  constexpr std::size_t side = 16 / size;
  // Blocks are a cache line each way. A last tile that would be short overlaps the one before.
  constexpr std::size_t block = cache_line / size;
  for (std::size_t top = 0; top < rows; top += block) {
    for (std::size_t left = 0; left < columns; left += side) {
      for (std::size_t row = top; row < least(top + block, rows); row += height) {
        const std::size_t i = least(row, rows - height);
        const std::size_t j = least(left, columns - side);
        // Each 16-byte segment of these vectors holds a square of its own.
        Vector v[side];
        const auto* source =
            reinterpret_cast<const std::uint8_t*>(from) + i * from_stride + j * size;
        QARITH_UNROLL for (std::size_t r = 0; r < side; ++r, source += from_stride) {
          v[r] = as<Vector>(load_segments(source, side * from_stride));
        }
        // Each round moves one bit of an element's row number into its column number, and one back.
        QARITH_UNROLL for (std::size_t round = side; round > 1; round /= 2) {
          Vector mixed[side];
          QARITH_UNROLL for (std::size_t r = 0; r < side / 2; ++r) {
            mixed[2 * r] = zip<0>(v[r], v[r + side / 2]);
            mixed[2 * r + 1] = zip<1>(v[r], v[r + side / 2]);
          }
          QARITH_UNROLL for (std::size_t r = 0; r < side; ++r) v[r] = mixed[r];
        }
        std::byte* target = to + j * to_stride + i * size;
        QARITH_UNROLL for (std::size_t c = 0; c < side; ++c, target += to_stride)
            store(target, v[c]);
      }
    }
  }
}

template <class Unused = void>
transposer transpose_kernel(backend /*tag*/, std::size_t size) {
  return {size == 1   ? &transpose<u8v>
          : size == 2 ? &transpose<u16v>
                      : &transpose<u32v>,
          vector_bytes};
}
