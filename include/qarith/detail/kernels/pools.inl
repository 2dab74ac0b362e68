// Max and average pooling, across the adjacent channels of each pixel.

// The greatest code of a window, for one vector of channels.
QARITH_IF_USED
struct window_maximum {
  static constexpr std::size_t longest_run = SIZE_MAX;
  u8v best = {};

  QARITH_INLINE void take(u8v bytes) { best = lane_max(best, bytes); }
  QARITH_INLINE void carry() {}
  QARITH_INLINE u8v result(const pool_run& run) { return best ^ splat<u8v>(run.flip); }
};

// clamp(round(f32(sum * m)) + zy). Sums stay in 16 bits for as many taps as they safely can. Two
// codes are added as one word, and the odd ones' own sum then tells them apart.
QARITH_IF_USED
struct window_average {
  static constexpr std::size_t longest_run = 256;
  u16v words = {}, odd = {};
  i32v sums[4] = {};

  QARITH_INLINE void take(u8v bytes) {
    words += as<u16v>(bytes);
    odd += as<u16v>(bytes) >> 8;
  }
  QARITH_INLINE void carry() {
    const u16v even = words - (odd << 8);
    const u16v halves[2] = {zip<0>(even, odd), zip<1>(even, odd)};
    QARITH_UNROLL for (std::size_t h = 0; h < 2; ++h) {
      sums[2 * h] += as<i32v>(zip<0>(halves[h], u16v{}));
      sums[2 * h + 1] += as<i32v>(zip<1>(halves[h], u16v{}));
    }
    words = odd = u16v{};
  }
  QARITH_INLINE u8v result(const pool_run& run) {
    carry();
    f32v y[4];
    QARITH_UNROLL for (std::size_t v = 0; v < 4; ++v) {
      y[v] = multiply(to_float(sums[v] - run.zeros), splat<f32v>(run.multiplier));
    }
    return code_packer(run.codes).by_segments(y);
  }
};

// `Vectors` vectors of channels from channel c on, or with 0, all channels if they do not fill one.
// `Short` says that the window is one plane of at most longest_run taps.
template <class Window, bool Short, std::size_t Vectors>
QARITH_INLINE void pool_channels(const pool_run& run, std::size_t pixel, std::size_t c) {
  constexpr std::size_t count = Vectors == 0 ? 1 : Vectors;
  const u8v flip = splat<u8v>(run.flip);
  Window windows[count];
  std::size_t taken = 0;
  for (std::size_t d = 0; d < (Short ? 1 : run.taps[0]); ++d) {
    for (std::size_t h = 0; h < run.taps[1]; ++h) {
      std::size_t at = pixel * run.x_step + c + d * run.tap_steps[0] + h * run.tap_steps[1];
      for (std::size_t w = 0; w < run.taps[2]; ++w, at += run.tap_steps[2]) {
        QARITH_UNROLL for (std::size_t v = 0; v < count; ++v) {
          windows[v].take(flip ^ (Vectors == 0 ? load_first(run.x + at, run.channels)
                                               : load<u8v>(run.x + at + v * vector_bytes)));
        }
        if (!Short && ++taken % Window::longest_run == 0) {
          QARITH_UNROLL for (Window& window : windows) window.carry();
        }
      }
    }
  }
  QARITH_UNROLL for (std::size_t v = 0; v < count; ++v) {
    store_first(run.y + pixel * run.y_step + c + v * vector_bytes, windows[v].result(run),
                Vectors == 0 ? run.channels : vector_bytes);
  }
}

template <class Window, bool Short>
void pool_pixels(const pool_run& given) {
  const pool_run run = given;
  for (std::size_t pixel = 0; pixel < run.pixels; ++pixel) {
    if (run.channels < vector_bytes) {
      pool_channels<Window, Short, 0>(run, pixel, 0);
      continue;
    }
    std::size_t c = 0;
    for (; Short && c + 2 * vector_bytes <= run.channels; c += 2 * vector_bytes) {
      pool_channels<Window, Short, 2>(run, pixel, c);
    }
    for (; c < run.channels; c += vector_bytes) {  // a last, short vector overlaps the one before
      pool_channels<Window, Short, 1>(run, pixel, least(c, run.channels - vector_bytes));
    }
  }
}

template <class Window>
void pool_windows(const pool_run& run) {
  const bool is_short = run.taps[0] == 1 && run.taps[1] * run.taps[2] <= Window::longest_run;
  is_short ? pool_pixels<Window, true>(run) : pool_pixels<Window, false>(run);
}

template <bool Averages>
pool_kernel pooling_kernel(backend /*tag*/) {
  return &pool_windows<std::conditional_t<Averages, window_average<>, window_maximum<>>>;
}
