// Turns the groups of GPTQ, AWQ and MatMulNBits into blocks, which are runs along K.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "../convert/staging.hpp"
#include "../kernels/block_contract.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// A g_idx may put any index of K in any group. The indices are then sorted by group, and each group
// fills as many blocks as it needs, the last of them padded. The same mends a group size that the
// kernels cannot take.
class group_blocks {
 public:
  // `g_idx` is empty, or starts with the group of each of the K indices as int32. Any further
  // values are padding, and are not read.
  QARITH_SETUP group_blocks(const char* operation, std::size_t k, std::size_t n,
                            std::size_t group_size, const tensor& g_idx)
      : groups(divide_up(k, group_size)) {
    // Blocks are kept so short that no accumulator can leave int32.
    const std::size_t size =
        groups <= 1 ? round_up(most(k, 1), 2 * block_step) : round_up(group_size, block_step);
    shape = {k, least<std::size_t>(size, 1 << 15), 0};
    // With N = 0 no input tensor bounds K, and no weight needs the tables or g_idx.
    if (n == 0) {
      shape.blocks = divide_up(k, shape.block_size);
      return;
    }
    validate_depth(operation, k, k);
    const buffer<std::int32_t> spare = make_buffer<std::int32_t>(g_idx.size() != 0 ? k : 0);
    const auto* const given = g_idx.size() == 0
                                  ? nullptr
                                  : reinterpret_cast<const std::int32_t*>(read_plain(
                                        g_idx, 0, k, reinterpret_cast<std::byte*>(spare.get())));
    const auto group_of = [&](std::size_t i) {
      return given != nullptr ? static_cast<std::size_t>(given[i]) : i / group_size;
    };
    const buffer<std::size_t> next = make_buffer<std::size_t>(groups);
    std::memset(next.get(), 0, groups * sizeof(std::size_t));
    for (std::size_t i = 0; i < k; ++i) {
      if (group_of(i) >= groups)
        fail(operation, {"g_idx[", i, "] is ", given[i], " but there are ", groups, " groups"});
      ++next[group_of(i)];
    }
    group_of_block = make_buffer<std::size_t>(groups + k / shape.block_size);
    for (std::size_t g = 0; g < groups; ++g) {
      const std::size_t count = std::exchange(next[g], shape.blocks * shape.block_size);
      for (std::size_t i = 0; i < count; i += shape.block_size) group_of_block[shape.blocks++] = g;
    }
    validate_depth(operation, k, std::uint64_t{shape.blocks} * shape.block_size);
    const std::size_t depth = shape.blocks * shape.block_size;
    order = make_buffer<std::uint32_t>(depth);
    std::memset(order.get(), 0xFF, depth * sizeof(std::uint32_t));
    bool in_order = true;
    for (std::size_t i = 0; i < k; ++i) {
      const std::size_t place = next[group_of(i)]++;
      order[place] = static_cast<std::uint32_t>(i);
      in_order = in_order && place == i;
    }
    if (in_order) order.reset();
    shape.depth = in_order ? k : depth;
  }

  // The index of K at a place in the blocks. Padding meets a 0 in x, so any index will do for it.
  [[nodiscard]] std::size_t index(std::size_t place) const {
    return order == nullptr ? place : order[place] == UINT32_MAX ? 0 : order[place];
  }

  std::size_t groups;
  block_shape shape = {};
  buffer<std::size_t> group_of_block;
  buffer<std::uint32_t> order;  // as in packed_blocks

 private:
  // `order` has `depth` 32-bit indices, and UINT32_MAX marks padding.
  static void validate_depth(const char* operation, std::size_t k, std::uint64_t depth) {
    constexpr std::size_t max_depth = least<std::size_t>(UINT32_MAX - 1, max_elements);
    if (depth > max_depth)
      fail(operation, {"K is ", k, " but must not exceed ", max_depth, " with its groups padded"});
  }
};

}  // namespace qarith::detail::inline QARITH_BUILD
