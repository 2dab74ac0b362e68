// Seven weights as int4, symmetric beside asymmetric. The asymmetric grid is finer, so its worst
// error is smaller; on these values its mean error happens to be larger.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <qarith/qarith.hpp>

namespace {

using qarith::int4;

constexpr std::array weights{-0.8f, -0.4f, -0.1f, 0.0f, 0.2f, 0.5f, 0.9f};

struct errors {
  double worst = 0, mean = 0;
};

errors show(const char* title, const qarith::encoding<int4>& e) {
  std::array<std::uint8_t, 4> packed{};  // two codes to a byte
  std::array<float, weights.size()> restored{};
  const auto codes = qarith::view_as<int4>(packed, {weights.size()});
  qarith::quantize_linear(weights, e, codes);
  qarith::dequantize_linear(codes, e, restored);

  std::printf("%s: scale %.4f, zero point %d\n  weight  code  restored   error\n", title,
              double{e.scale()}, e.zero_point());
  errors found;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const double error = std::abs(restored[i] - weights[i]);
    std::printf("%8.1f %5d %9.4f %7.4f\n", double{weights[i]}, e.quantize(weights[i]),
                double{restored[i]}, error);
    found.worst = std::max(found.worst, error);
    found.mean += error / weights.size();
  }
  std::printf("  worst error %.4f, mean %.4f\n\n", found.worst, found.mean);
  return found;
}

}  // namespace

int main() {
  const errors symmetric = show("symmetric", qarith::calibrate_symmetric<int4>(weights));
  const errors asymmetric = show("asymmetric", qarith::calibrate_asymmetric<int4>(weights));
  return asymmetric.worst < symmetric.worst && symmetric.mean < asymmetric.mean ? EXIT_SUCCESS
                                                                                : EXIT_FAILURE;
}
