// Validates the importers' arguments. No check takes time or memory in proportion to K or N.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../core/tensor.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// Whether a [K, N] matrix is within max_elements. As in a view, a dimension of 0 counts as 1.
inline bool is_valid_matrix_size(std::size_t k, std::size_t n) {
  return product_fits(most(k, 1), most(n, 1), max_elements);
}

inline void validate_matrix_size(const char* operation, std::size_t k, std::size_t n) {
  if (!is_valid_matrix_size(k, n))
    fail(operation, {"the size of a matrix with K = ", k, " and N = ", n, " overflows size_t"});
}

// An input must have these bytes and no gaps. A matrix must also have this first length, so that
// one which was transposed is not misread.
QARITH_SETUP inline void check_input(const char* operation, const char* what, const tensor& given,
                                     const shape& wanted, std::size_t element_bytes) {
  const std::size_t bytes = bytes_for(given.size(), given.type);
  if (bytes != row_major(wanted).size * element_bytes ||
      (given.rank() > 1 && given.dims()[0] != wanted[0])) {
    fail(operation,
         {what, " has shape ", given.dims().dims(), " and ", bytes, " bytes, but needs shape ",
          wanted.dims(), " and ", row_major(wanted).size * element_bytes, " bytes"});
  }
  if (!given.layout->dense) fail(operation, {what, " must be row-major with no gaps"});
}

inline void check_bits(const char* operation, std::size_t bits) {
  if (bits != 2 && bits != 4 && bits != 8)
    fail(operation, {"bits is ", bits, " but must be 2, 4 or 8"});
}

// A group size of -1 means all of K.
inline std::size_t checked_group_size(const char* operation, std::int64_t size, std::size_t k) {
  if (size < 1 && size != -1)
    fail(operation, {"group_size ", size, " must be positive, or -1 for all of K"});
  return size == -1 || static_cast<std::uint64_t>(size) > k ? most(k, 1)
                                                            : static_cast<std::size_t>(size);
}

// Validates MatMulNBits' attributes, and returns K padded to whole blocks.
inline std::size_t validate_nbits_shape(const char* operation, std::size_t k, std::size_t n,
                                        std::size_t block_size, std::size_t block_multiple) {
  validate_matrix_size(operation, k, n);
  if (block_size == 0 || block_size % block_multiple != 0) {
    fail(operation,
         {"block_size ", block_size, " must be a positive multiple of ", block_multiple});
  }
  // This is block_size or less than 2 * K, so unlike round_up's sum it cannot overflow.
  const std::size_t padded_k = divide_up(k, block_size) * block_size;
  if (!is_valid_matrix_size(most(padded_k, block_size), n)) {
    fail(operation, {"the size of a matrix with K = ", k, " and N = ", n,
                     " overflows size_t when K is padded to block_size ", block_size});
  }
  return padded_k;
}

// `padded_k` is the other length that the format allows, or `k` if there is none.
inline void validate_g_idx_length(const char* operation, const tensor& g_idx, std::size_t k,
                                  std::size_t padded_k) {
  const std::size_t length = g_idx.size();
  if (length == 0 || length == k || length == padded_k) return;
  if (padded_k == k) fail(operation, {"g_idx has ", length, " values but K is ", k});
  fail(operation, {"g_idx has ", length, " values but K is ", k, ", or ", padded_k,
                   " when padded to whole blocks"});
}

}  // namespace qarith::detail::inline QARITH_BUILD
