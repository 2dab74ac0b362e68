// Estimates how long each loop would take to multiply a tile. The unit is the time of one vector
// multiply-add and the addition after it, and the constants are fitted to timings. The estimates
// only choose among exact loops, so they never change a result.

// How many of the last columns the widening loop takes one at a time. It does so where so few are
// left that this is faster than a mostly empty vector.
inline std::size_t lone_columns(std::size_t rows, const panels& b) {
  const std::size_t rest = b.columns % lanes;
  return rest <= least(rows, b.depth < 32 ? 1 : 3) ? rest : 0;
}

class tile_costs {
 public:
  QARITH_INLINE tile_costs(std::size_t rows, const panels& b)
      : rows_(rows), vectors_(divide_up(b.columns, lanes)), quads_(divide_up(b.depth, 4)) {
    const std::size_t lone = lone_columns(rows, b);
    // The cost of widening B. In a tile of four rows, Winograd's inner product makes up for it.
    const std::size_t widening = rows < tile_height ? 1 : 0;
    unproved_ = rows == 1
                    ? quads_ * vectors_ * 9 / 4
                    : quads_ * ((vectors_ - least(lone, 1)) * (4 * rows + widening) + 4 * lone) / 2;
    QARITH_UNROLL for (std::size_t level = 0; level < levels; ++level) {
      const std::size_t runs = ((quads_ - 1) >> (level + 2)) + 1;
      // A quad costs more in a tile of one row, whose speed is limited by loading the weights.
      loops_[level] = rows * vectors_ * ((rows == 1 ? 12 : 8) * quads_ + 9 * runs + 12) / 8;
    }
  }

  // The cost of the loop that needs no proof: the widening loop, or for one row the digit loop.
  [[nodiscard]] std::size_t unproved() const { return unproved_; }
  // The cost of the loop with 16-bit sums, at a level.
  [[nodiscard]] std::size_t loop(std::size_t level) const { return loops_[level]; }
  // The cost of one peeled pair: listing it, and multiplying it by every column.
  [[nodiscard]] std::size_t peel() const { return 2 * vectors_ + 30; }
  // The cost of finding a pair to peel in a run that is over its limit.
  [[nodiscard]] static std::size_t search(std::size_t level) { return 50 + (16U << level); }

  // Whether 16-bit sums could save more time than their proof takes. Two limits on K apply too. A
  // single row must be short, because its tile has room for four rows and would crowd the
  // first-level cache. For more rows, the limit keeps peeled_pair::offset within 32 bits.
  [[nodiscard]] bool may_gain() const {
    const std::size_t proof = (rows_ == 1 ? 20 : 9) * quads_ / 2 + 80;
    return quads_ != 0 && quads_ <= (rows_ == 1 ? 512 : 1U << 25) && loop(0) + proof < unproved();
  }

 private:
  std::size_t rows_, vectors_, quads_, unproved_, loops_[levels];
};
