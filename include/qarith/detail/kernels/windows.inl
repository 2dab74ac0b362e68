// Copies the same run of codes out of many windows.

// Through a vector, since compilers may split a plain memcpy into narrower moves.
template <std::size_t Bytes>
QARITH_INLINE void copy_piece(std::uint8_t* to, const std::uint8_t* from) {
  using half_vector = std::uint8_t __attribute__((vector_size(vector_bytes / 2)));
  if constexpr (Bytes == vector_bytes) {
    store(to, load<u8v>(from));
  } else if constexpr (Bytes == vector_bytes / 2) {
    store(to, load<half_vector>(from));
  } else {
    std::memcpy(to, from, Bytes);
  }
}

// For runs of at least Bytes, or runs that may be read and written that far.
template <std::size_t Bytes>
QARITH_INLINE void copy_in_pieces(const window_run& run, std::size_t count) {
  const std::size_t last = most(run.bytes, Bytes) - Bytes;  // which overlaps the piece before it
  const std::uint8_t* from = run.from;
  std::uint8_t* to = run.to;
  if (last == 0) {
    for (; count != 0; --count, from += run.step, to += run.stride) copy_piece<Bytes>(to, from);
    return;
  }
  for (; count != 0; --count, from += run.step, to += run.stride) {
    for (std::size_t at = 0; at < last; at += Bytes) copy_piece<Bytes>(to + at, from + at);
    copy_piece<Bytes>(to + last, from + last);
  }
}

QARITH_IF_USED
void copy_run(const window_run& given) {
  const window_run run = given;
  constexpr std::size_t middle = least(vector_bytes, run_overshoot);
  if (run.bytes >= vector_bytes) return copy_in_pieces<vector_bytes>(run, run.count);
  if (run.bytes >= middle) return copy_in_pieces<middle>(run, run.count);
  const std::size_t reach = run.bytes <= 16 ? 16 : middle;
  std::size_t count = run.count;
  // The last runs may be too near the end of the image to read a whole piece.
  while (count != 0 && run.readable_end - (run.from + (count - 1) * run.step) <
                           static_cast<std::ptrdiff_t>(reach))
    --count;
  // NOLINTNEXTLINE(misc-redundant-expression): the two differ where vectors are wider
  run.bytes <= 16 ? copy_in_pieces<16>(run, count) : copy_in_pieces<middle>(run, count);
  for (; count < run.count; ++count) {
    copy_short<run_overshoot>(run.to + count * run.stride, run.from + count * run.step, run.bytes);
  }
}

QARITH_IF_USED
run_copier window_kernel(backend /*tag*/) { return &copy_run<>; }
