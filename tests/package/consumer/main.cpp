// A user's program that calls all three operators.
#include <cstdint>
#include <cstdlib>
#include <qarith/qarith.hpp>
#include <vector>

int main() {
  const std::vector<float> x{-1.0f, 0.0f, 1.0f};
  const std::vector<std::int8_t> w{4, -2, 2};
  std::vector<std::uint8_t> codes(3);
  std::int32_t accumulator = 0;
  float y = 0;

  qarith::quantize_linear(x, qarith::encoding<std::uint8_t>{0.5f, 128}, codes);
  qarith::matmul_integer(codes, w, qarith::view(&accumulator, {}), {.a_zero_point = 128});
  qarith::dequantize_linear(qarith::view(&accumulator, {}),
                            qarith::encoding<std::int32_t>{0.125f, 0}, qarith::view(&y, {}));
  return y == -0.5f ? EXIT_SUCCESS : EXIT_FAILURE;
}
