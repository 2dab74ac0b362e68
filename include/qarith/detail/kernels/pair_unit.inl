// The products at the points of Winograd's transform. They run through the loop of every other
// product, with a dot-product unit that takes two 16-bit values from each lane.

struct pair_unit : quad_unit {
  static constexpr bool plain_sums = true;
  static constexpr std::size_t tile_rows = vector_bytes == 16 ? 4 : 6;
  static constexpr std::size_t vectors(std::size_t /*count*/) { return vector_bytes == 64 ? 4 : 2; }
  QARITH_INLINE static u32v accumulate(u32v s, u8v a, u8v b) {
    return add_pair_products(s, as<i16v>(a), as<i16v>(b));
  }
};

QARITH_IF_USED
winograd_kernels winograd_kernels_at(double pair_cost) {
  return {pair_cost, &transform_input<>, &multiply_band<pair_unit>, &transform_output<>};
}
