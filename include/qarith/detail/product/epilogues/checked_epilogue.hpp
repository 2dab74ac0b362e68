// The epilogue of a matmul_integer whose K is long enough to overflow int32. It holds every sum
// back, so that y is written only if all of them fit.
#pragma once

#include <cstddef>
#include <cstdint>

#include "../../core/scratch.hpp"
#include "../parts.hpp"
#include "../product.hpp"

namespace qarith::detail::inline QARITH_BUILD {

QARITH_IF_USED
class checked_epilogue final : public epilogue {
 public:
  checked_epilogue(const product& p, const context& ctx)
      : p_(p),
        memory_(ctx, scratch_use::results, p.batches * p.m * p.n * sizeof(std::int64_t)),
        totals_(reinterpret_cast<std::int64_t*>(memory_.data())) {}

  void finish(const region& band, const sum_tile& sums, std::byte* /*scratch*/) const override {
    for (std::size_t r = 0; r < band.rows.size(); ++r) {
      std::int64_t* const row = totals_ + (band.batch * p_.m + band.rows.begin + r) * p_.n;
      for (std::size_t j = 0; j < band.columns.size(); ++j) {
        row[band.columns.begin + j] = sums.accumulator(r, j);
      }
    }
  }

  // Called after the product.
  [[gnu::noinline]] void check_and_store() const {
    const std::size_t rows = p_.batches * p_.m;
    for (std::size_t i = 0; i < rows * p_.n; ++i) {
      if (totals_[i] >= INT32_MIN && totals_[i] <= INT32_MAX) continue;
      fail(p_.operation,
           {"the accumulator of row ", p_.swapped ? i / p_.n / p_.m * p_.n + i % p_.n : i / p_.n,
            ", column ", p_.swapped ? i / p_.n % p_.m : i % p_.n, " is ", totals_[i],
            ", which overflows int32; overflow::wrap keeps its low 32 bits"});
    }
    auto* const y = reinterpret_cast<std::int32_t*>(p_.y.data);
    for (std::size_t row = 0; row < rows; ++row) {
      const std::size_t at = p_.offset(p_.y.strides, row / p_.m, row % p_.m, 0);
      for (std::size_t j = 0; j < p_.n; ++j) {
        y[at + j * p_.y.strides.column] = static_cast<std::int32_t>(totals_[row * p_.n + j]);
      }
    }
  }

 private:
  const product& p_;
  scratch memory_;
  std::int64_t* totals_;
};

}  // namespace qarith::detail::inline QARITH_BUILD
