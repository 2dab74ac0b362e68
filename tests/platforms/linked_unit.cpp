// Built twice, for a new CPU and for a baseline one, into one program. The baseline unit must run
// on a baseline CPU even though the linker sees the other unit's inline functions first. It uses
// plain arrays, since the standard library's own templates have no such protection.
#include <cstdint>
#include <cstdlib>
#include <qarith/qarith.hpp>

#if !defined(ENTRY)
#define ENTRY on_any_cpu
#endif

// Takes a layer, to show that data types are the same in both units.
bool ENTRY(const qarith::linear& given) {
  using namespace qarith;
  float x[128] = {255, 1};
  float y[128] = {};
  std::uint8_t q[128] = {};
  std::uint8_t out[4] = {};
  std::int32_t sums[4] = {};
  const auto rows = view(x, {2, 64});
  const auto codes = view(q, {2, 64});

  range_observer observer;
  observer.observe(x);
  const encoding<std::uint8_t> e = calibrate_asymmetric<std::uint8_t>(observer.percentile(100));
  const encoding<std::uint8_t> copy = dynamic_quantize_linear(x, q);
  quantize_linear(rows, dynamic_quantize_rows(rows, codes), codes);
  dequantize_linear(q, e, y);
  const auto w = given.weights<std::int8_t>();
  const packed_weights packed(w);
  matmul_integer(codes, packed, sums, {.a_zero_point = e.zero_point()});
  requantize(view(sums, {2, 2}), e, w.encoding, quantized(out, e));
  auto weights = quantized(w.codes, w.encoding);
  weights = decltype(weights)(w);
  const output_options options;
  const context one_thread;
  qlinear_matmul(quantized(codes, e), weights, quantized(out, e), options, one_thread);
  conv image_layer(quantized(view(codes.data(), {1, 2, 1}), e));
  image_layer = conv(image_layer);
  image_layer(quantized(view(codes.data(), {1, 2, 4}), e), quantized(out, e));
  qlinear_add(quantized(out, e), quantized(out, e), quantized(out, e));
  max_pool(quantized(view(codes.data(), {1, 1, 8}), e), quantized(out, e),
           {.kernel_shape = {2}, .strides = {2}});
  linear(quantize_weights(gguf_type::q8_0, transposed(rows)))(rows,
                                                              view(static_cast<float*>(y), {2, 2}));
  linear layer(quantize_weights(transposed(rows)), {.activation = relu});
  layer = given;
  layer(rows, view(static_cast<float*>(y), {2, 2}));
  try {
    layer(rows, y);
  } catch (const error&) {
    return e == copy && e.quantize(3) == 3 && sums[0] == 255 * 127 && y[0] == 255 * 127;
  }
  return false;
}

#if defined(WITH_MAIN)
int main() {
  const float w[128] = {127};
  return ENTRY(qarith::linear(qarith::quantize_weights(qarith::view(w, {64, 2})))) ? EXIT_SUCCESS
                                                                                   : EXIT_FAILURE;
}
#endif
