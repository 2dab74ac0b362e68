// Sums up a tensor's errors: the largest, the RMS, the SNR and the worst channels.
#pragma once

#include <cstddef>

#include "../../audit_report.hpp"
#include "values.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// Gathers the errors of a tensor's values, one at a time.
QARITH_IF_USED
class error_tally {
 public:
  // Channels lie along axis 1 of images, and otherwise along the encoding's axis or the last.
  explicit error_tally(const tensor_summary& t, bool images = false) {
    const std::size_t rank = t.dims.rank();
    const std::size_t axis = images ? 1
                             : t.scales > 1 && t.block_size == 0
                                 ? checked_axis("audit", t.axis, t.dims)
                                 : rank - 1;
    for (std::size_t i = axis + 1; rank != 0 && i < rank; ++i) inner_ *= t.dims[i];
    squares_.resize(rank == 0 ? 1 : t.dims[axis]);
  }

  // `element` is the number of the value in row-major order. Both values are in real units.
  void add(std::size_t element, double wanted, double got, bool clipped = false) {
    const double error = same_value(wanted, got) ? 0 : __builtin_fabs(got - wanted);
    summary_.maximum = is_nan(static_cast<float>(error)) ? error : most(summary_.maximum, error);
    squares_[element / inner_ % squares_.size()] += error * error;
    signal_ += wanted * wanted;
    clipped_ += clipped ? 1 : 0;
    ++count_;
  }

  error_summary finish() {
    double noise = 0;
    for (const double square : squares_) noise += square;
    const double count = most(count_, 1);
    summary_.rms = __builtin_sqrt(noise / count);
    summary_.snr_db = same_value(noise, 0) ? double{float_of(hidden(infinity_bits))}
                                           : 10 * __builtin_log10(signal_ / noise);
    summary_.clipped = clipped_ / count;
    while (summary_.worst_channels.size() < 3 && !squares_.empty()) {
      std::size_t worst = 0;
      for (std::size_t i = 0; i < squares_.size(); ++i) {
        if (is_nan(static_cast<float>(squares_[i])) || squares_[i] > squares_[worst]) worst = i;
      }
      if (same_value(squares_[worst], 0)) break;
      summary_.worst_channels.push_back(
          {worst, __builtin_sqrt(squares_[worst] * static_cast<double>(squares_.size()) / count)});
      squares_[worst] = 0;
    }
    return summary_;
  }

 private:
  error_summary summary_;
  value_list squares_;     // the sum of squared errors of each channel
  std::size_t inner_ = 1;  // how many elements in a row belong to one channel
  double signal_ = 0, clipped_ = 0, count_ = 0;
};

}  // namespace qarith::detail::inline QARITH_BUILD
