// Sums in 16 bits, part 1 of 3: finds from the weights how large the codes of A may be before a sum
// could overflow. docs/backends.md has the whole proof.
//
// vpmaddubsw gives each column two 16-bit lanes, called its halves: one for codes 0 and 1 of each
// quad, and one for codes 2 and 3. With b a weight as stored, a lane is exact if its sum of
// a * (b - 128) over a run fits in int16. By Cauchy-Schwarz, it does fit if
//   sum a^2 <= 32767^2 / sum (b - 128)^2.
// A sum of squares is called an energy. The run's limit is the right side for the column with the
// greatest energy, so that one limit holds for all columns.

// A span is a stretch of K as long as the longest run.
inline constexpr std::size_t span_chunks = std::size_t{1} << (levels - 1);
inline constexpr std::size_t span_codes = span_chunks * chunk_codes;
inline constexpr std::size_t span_steps = span_codes / step_codes;
inline constexpr std::int32_t largest_lane = INT16_MAX;

// The runs of all levels within a span form a binary tree. Node 1 is the whole span, node i is made
// of nodes 2i and 2i + 1, and the leaves are single chunks. Node 0 is unused.
inline constexpr std::size_t span_nodes = 2 * span_chunks;

// For each node and half, the least energy of A that is over the limit. It is repeated for each
// row, so that two adjacent nodes load as one vector with the same lanes as step_survey::energies.
struct span_limits {
  std::uint16_t excess[span_nodes][tile_height][2];
};

// The entry of span_limits for a run whose weights have this energy. It is at most 65535, because
// A's energies saturate there, and a saturated energy must count as over the limit.
constexpr std::uint16_t excess_for(std::int32_t weight_energy) {
  const std::int32_t limit = largest_lane * largest_lane / most(weight_energy, 1);
  return static_cast<std::uint16_t>(least(limit + 1, UINT16_MAX));
}

// The limits for weights that have no statistics. They assume the worst:
// |b - 128| = 128 throughout.
inline constexpr span_limits limits_for_any_weights = [] {
  span_limits limits{};
  for (std::size_t node = 0; node < span_nodes; ++node) {
    std::int32_t products = chunk_codes / 2;
    for (std::size_t first = span_chunks; first > most(node, 1); first /= 2) products *= 2;
    for (auto& row : limits.excess[node]) row[0] = row[1] = excess_for(128 * 128 * products);
  }
  return limits;
}();

// The weights' energies are counted in units of 2^5, rounded up for each pair, so that the energy
// of a whole span fits in 16 bits. They are also kept negated. One operand of vpmaddubsw is a
// signed byte, which cannot be 128 but can be -128, so a square is computed as |x| * -|x|.
inline constexpr int energy_unit_bits = 5;

// The negated energies of one chunk, for both halves of each of `lanes` columns.
QARITH_INLINE i16v chunk_energies(const std::uint8_t* codes) {
  i16v energies = {};
  QARITH_UNROLL for (std::size_t q = 0; q < chunk_codes / 4; ++q) {
    const u8v size = magnitudes(load<u8v>(codes + q * quad_bytes) ^ 128);
    energies += multiply_add_byte_pairs(size, -size) >> energy_unit_bits;
  }
  return energies;
}

// Computes the limits of the span that starts at index `first` of K. The energies are negated, so
// lane_min finds the greatest.
inline void find_span_limits(const noted_panels& b, std::size_t first, span_limits& limits) {
  const std::size_t chunks = least(padded_depth(b.depth) - first, span_codes) / chunk_codes;
  i16v largest[span_nodes] = {};
  for (std::size_t j = 0; j < b.columns; j += lanes) {
    const std::uint8_t* const codes = column_codes(b, j) + first * panel_columns;
    i16v energies[span_nodes];
    for (std::size_t c = 0; c < span_chunks; ++c) {
      energies[span_chunks + c] =
          c < chunks ? chunk_energies(codes + c * chunk_codes * panel_columns) : i16v{};
    }
    QARITH_UNROLL for (std::size_t i = span_nodes - 1; i > 0; --i) {
      if (i < span_chunks) energies[i] = energies[2 * i] + energies[2 * i + 1];
      largest[i] = lane_min(largest[i], energies[i]);
    }
  }
  for (std::size_t i = 0; i < span_nodes; ++i) {
    i16v energies = lane_min(largest[i], swap_chunks(largest[i]));
    energies = lane_min(energies, shuffle<swap_pattern<4>>(energies, energies));
    energies = lane_min(energies, shuffle<swap_pattern<2>>(energies, energies));
    const std::uint32_t low = excess_for(-energies[0] << energy_unit_bits);
    const std::uint32_t high = excess_for(-energies[1] << energy_unit_bits);
    store_row_values(limits.excess[i], splat<u32v>(low | high << 16));
  }
}

// Returns the limits of every span, and computes them on the first call. b must have notes.
inline const span_limits* ensure_limits(const noted_panels& b) {
  auto* const limits = reinterpret_cast<span_limits*>(b.statistics + 1);
  if (!b.statistics->has_limits) {
    for (std::size_t span = 0; span * span_codes < b.depth; ++span) {
      find_span_limits(b, span * span_codes, limits[span]);
    }
    b.statistics->has_limits = true;
  }
  return limits;
}
