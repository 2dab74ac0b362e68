// One dot product through every stage, beside the classic mistake: scaling the raw sum of codes.
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <qarith/qarith.hpp>

int main() {
  constexpr std::array x{-1.0f, 0.0f, 1.0f};
  constexpr std::array w{1.0f, -0.5f, 0.5f};
  constexpr qarith::encoding<std::uint8_t> ex{0.5f, 128};
  constexpr qarith::encoding<std::int8_t> ew{0.25f, 0};
  constexpr qarith::encoding<std::uint8_t> ey{0.25f, 10};

  // A code q stands for scale * (q - zero point).
  std::array<std::uint8_t, 3> qx{};
  std::array<std::int8_t, 3> qw{};
  qarith::quantize_linear(x, ex, qx);
  qarith::quantize_linear(w, ew, qw);
  std::printf("codes of x    %d %d %d\n", qx[0], qx[1], qx[2]);
  std::printf("codes of w    %d %d %d\n", qw[0], qw[1], qw[2]);

  // The product of two vectors has rank 0. Codes that come with their encoding are centred on
  // its zero point; bare codes are multiplied as they are.
  std::int32_t accumulator = 0;
  std::int32_t raw_sum = 0;
  qarith::matmul_integer(qarith::quantized(qx, ex), qarith::quantized(qw, ew),
                         qarith::view(&accumulator, {}));
  qarith::matmul_integer(qx, qw, qarith::view(&raw_sum, {}));

  // An accumulator is itself a code, whose scale is the product of the two scales.
  constexpr qarith::encoding<std::int32_t> e_sum{ex.scale() * ew.scale(), 0};
  const float y = e_sum.dequantize(accumulator);
  const std::uint8_t qy = ey.quantize(y);
  std::printf("raw sum       %d (scaled, it gives %g: wrong)\n", raw_sum,
              e_sum.dequantize(raw_sum));
  std::printf("accumulator   %d\n", accumulator);
  std::printf("real result   %g\n", y);
  std::printf("output code   %d\n", qy);

  const bool right = raw_sum == 508 && accumulator == -4 && y == -0.5f && qy == 8;
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
