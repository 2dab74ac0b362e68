// A libFuzzer target. The input's bytes make a product, a quantization or a layer, which runs on
// every back end against the oracle.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <qarith/qarith.hpp>
#include <utility>
#include <vector>

#include "oracle/layers.hpp"

namespace {

using bytes = std::vector<std::uint8_t>;

// Floats are compared by their bits, so that -0 differs from 0.
bool same(std::int64_t a, std::int64_t b) { return a == b; }
bool same(float a, float b) {
  return std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b);
}

template <class Value, class Run, class T>
void require_of_every_backend(const oracle::tensor<Value>& expected, std::vector<T>& actual,
                              Run run) {
  for (const qarith::isa backend : qarith::all_isas) {
    if (!qarith::is_supported(backend)) continue;
    std::ranges::fill(actual, T{77});
    run(qarith::context{.max_isa = backend});
    if (std::ranges::equal(actual, expected.values, [](Value a, Value b) { return same(a, b); }))
      continue;
    std::fprintf(stderr, "%s differs from the oracle\n", qarith::name(backend));
    std::abort();
  }
}

// A short pattern, repeated, scaled down and moved, with a few outliers: the kind of data that sits
// on the bounds of the 16-bit sums.
bytes draw_codes(FuzzedDataProvider& input, std::size_t count) {
  const int shift = input.ConsumeIntegralInRange(0, 7);
  const int centre = input.ConsumeIntegral<std::uint8_t>();
  const auto pattern =
      input.ConsumeBytes<std::int8_t>(input.ConsumeIntegralInRange<std::size_t>(1, 128));
  bytes codes(count, static_cast<std::uint8_t>(centre));
  for (std::size_t i = 0; i < count && !pattern.empty(); ++i) {
    codes[i] = static_cast<std::uint8_t>(
        std::clamp(centre + (pattern[i % pattern.size()] >> shift), 0, 255));
  }
  for (int left = input.ConsumeIntegralInRange(0, 12); left > 0; --left) {
    const auto at = input.ConsumeIntegralInRange<std::size_t>(0, count - 1);
    codes[at] = input.ConsumeIntegral<std::uint8_t>();
  }
  return codes;
}

oracle::integers plain(const bytes& codes, const oracle::dimensions& shape) {
  return {shape, {codes.begin(), codes.end()}};
}

void fuzz_product(FuzzedDataProvider& input) {
  const auto m = input.ConsumeIntegralInRange<std::size_t>(1, input.ConsumeBool() ? 26 : 60);
  const auto k = input.ConsumeIntegralInRange<std::size_t>(1, m <= 26 ? 280 : 70);
  const auto n = input.ConsumeIntegralInRange<std::size_t>(1, 150);
  const bool packed = input.ConsumeBool();
  const bool transposed = input.ConsumeBool();
  const bytes za = draw_codes(input, input.ConsumeBool() ? m : 1);
  const bytes zb = draw_codes(input, input.ConsumeBool() ? n : 1);
  const bytes a = draw_codes(input, m * k);
  const bytes b = draw_codes(input, k * n);
  const auto b_zero_points =
      zb.size() == 1 ? qarith::column_zero_points(zb[0]) : qarith::per_column(zb);
  bytes by_column(b.size());
  for (std::size_t i = 0; i < b.size(); ++i) by_column[i % n * k + i / n] = b[i];
  std::vector<std::int32_t> y(m * n);
  require_of_every_backend(
      oracle::matmul(plain(a, {m, k}), plain(za, {za.size()}), plain(b, {k, n}),
                     plain(zb, {zb.size()})),
      y, [&](const qarith::context& context) {
        const auto left = qarith::view(a, {m, k});
        const auto right = transposed
                               ? qarith::transposed(qarith::view(std::as_const(by_column), {n, k}))
                               : qarith::view(b, {k, n});
        if (packed) {
          qarith::matmul_integer(left, qarith::packed_weights(right, b_zero_points, context), y,
                                 {qarith::per_row(za)}, context);
        } else {
          qarith::matmul_integer(left, right, y, {qarith::per_row(za), b_zero_points}, context);
        }
      });
}

void fuzz_quantize(FuzzedDataProvider& input) {
  const auto scale_bits = input.ConsumeIntegralInRange<std::uint32_t>(1, 0x7F7FFFFF);
  const float scale = std::bit_cast<float>(scale_bits) * (input.ConsumeBool() ? 1.0f : -1.0f);
  const auto zero_point = input.ConsumeIntegral<std::uint8_t>();
  std::vector<float> x(input.ConsumeIntegralInRange<std::size_t>(1, 70));
  for (float& value : x) {
    const float tie = scale * static_cast<float>(input.ConsumeIntegralInRange(-520, 520)) / 2;
    value = std::bit_cast<float>(std::bit_cast<std::uint32_t>(tie) +
                                 input.ConsumeIntegralInRange(0U, 400U) - 200);
  }
  bytes y(x.size());
  require_of_every_backend(
      oracle::quantize(oracle::floats{{x.size()}, x}, {{scale}, {zero_point}}, {0, 255}), y,
      [&](const qarith::context& context) {
        qarith::quantize_linear(x, qarith::encoding<std::uint8_t>{scale, zero_point}, y, context);
      });
}

// Of either sign, within a few octaves of 2^exponent.
std::vector<float> draw_reals(FuzzedDataProvider& input, std::size_t count, int exponent) {
  const auto base =
      static_cast<std::uint32_t>(127 + exponent + input.ConsumeIntegralInRange(-6, 6));
  const auto salt = input.ConsumeIntegral<std::uint32_t>();
  std::vector<float> reals;
  for (const std::uint32_t code : draw_codes(input, count)) {
    reals.push_back(std::bit_cast<float>((code & 1) << 31 | ((base << 23) + (code * salt >> 7))));
  }
  return reals;
}

// No bias, a float one or, if allowed, an int32 one that may lie near an end of its range.
oracle::output_rule draw_rule(FuzzedDataProvider& input, std::size_t n, bool integer_bias) {
  oracle::output_rule rule;
  const int kind = input.ConsumeIntegralInRange(0, integer_bias ? 2 : 1);
  if (kind == 1) rule.bias = draw_reals(input, n, 0);
  if (kind == 2) {
    const auto shift = input.ConsumeIntegralInRange(0, 23);
    const std::int64_t start = input.PickValueInArray({INT32_MIN, 0, INT32_MAX});
    for (const std::int64_t code : draw_codes(input, n)) {
      rule.integer_bias.push_back(start + (start > 0 ? -1 : 1) * (code << shift));
    }
  }
  if (input.ConsumeBool()) rule.low = 0;
  if (input.ConsumeBool()) rule.high = 6;
  return rule;
}

qarith::output_options options_for(const oracle::output_rule& rule) {
  qarith::output_options options{rule.bias, qarith::clip(rule.low, rule.high)};
  const auto& whole = rule.integer_bias;
  if (!whole.empty()) options.bias = std::vector<std::int32_t>(whole.begin(), whole.end());
  return options;
}

oracle::parameters draw_encoding(FuzzedDataProvider& input, std::size_t entries, int exponent,
                                 int axis, std::uint8_t mask = 0xFF) {
  oracle::parameters e{draw_reals(input, entries, exponent), {}, axis};
  for (const std::uint8_t code : draw_codes(input, entries)) e.zero_points.push_back(code & mask);
  return e;
}

auto typed(const oracle::parameters& e) {
  return qarith::per_axis<std::uint8_t>(e.axis, e.scales, e.zero_points);
}

// From codes: to floats, and to codes both at once and by the separate steps.
void fuzz_requantization(FuzzedDataProvider& input) {
  const auto m = input.ConsumeIntegralInRange<std::size_t>(1, 10);
  const auto k = input.ConsumeIntegralInRange<std::size_t>(1, 300);
  const auto n = input.ConsumeIntegralInRange<std::size_t>(1, 80);
  const bool per_row = input.ConsumeBool();
  const oracle::output_rule rule = draw_rule(input, n, !per_row);
  const auto ea = draw_encoding(input, per_row ? m : 1, -6, 0);
  const auto eb = draw_encoding(input, input.ConsumeBool() ? n : 1, -8, 1);
  const auto ey = draw_encoding(input, 1, input.ConsumeBool() ? 0 : 10, 0);
  const bytes a = draw_codes(input, m * k);
  const bytes b = draw_codes(input, k * n);
  const auto left = qarith::quantized(qarith::view(a, {m, k}), typed(ea));
  const auto right = qarith::quantized(qarith::view(b, {k, n}), typed(eb));
  const oracle::product exact = oracle::scaled_matmul(plain(a, {m, k}), ea, plain(b, {k, n}), eb);
  const qarith::output_options options = options_for(rule);

  std::vector<float> reals(m * n);
  require_of_every_backend(oracle::real_results(exact, rule), reals, [&](const auto& context) {
    qarith::linear(right, options, context)(left, reals, context);
  });
  bytes codes(m * n);
  const auto y = qarith::quantized(codes, typed(ey));
  const oracle::integers expected = oracle::requantize(exact, rule, ey, {0, 255});
  require_of_every_backend(expected, codes, [&](const auto& context) {
    qarith::qlinear_matmul(left, right, y, options, context);
  });
  const std::vector<std::int32_t> sums(exact.sums.values.begin(), exact.sums.values.end());
  require_of_every_backend(expected, codes, [&](const auto& context) {
    qarith::requantize(qarith::view(sums, {m, n}), left.encoding, right.encoding, y, options,
                       context);
  });
}

// Floats times 8-bit weights, or times 4-bit ones in blocks, which are also read back.
void fuzz_layer(FuzzedDataProvider& input) {
  const auto m = input.ConsumeIntegralInRange<std::size_t>(1, 9);
  const auto k = input.ConsumeIntegralInRange<std::size_t>(1, 150);
  const auto n = input.ConsumeIntegralInRange<std::size_t>(1, 70);
  const std::size_t block = 16 * input.ConsumeIntegralInRange<std::size_t>(0, 3);
  const oracle::output_rule rule = draw_rule(input, n, false);
  const oracle::floats x{{m, k}, draw_reals(input, m * k, 0)};
  bytes b = draw_codes(input, k * n);
  std::vector<float> y(m * n);
  const auto check = [&](const auto& weights, const oracle::floats& expected) {
    require_of_every_backend(expected, y, [&](const auto& context) {
      qarith::linear(weights, options_for(rule), context)(qarith::view(x.values, {m, k}), y,
                                                          context);
    });
  };
  if (block == 0) {
    const auto eb = draw_encoding(input, n, -8, 1);
    const auto rows = oracle::dynamic_encoding(x, {std::vector<float>(m)});
    return check(qarith::quantized(qarith::view(b, {k, n}), typed(eb)),
                 oracle::real_results(oracle::scaled_matmul(oracle::quantize(x, rows, {0, 255}),
                                                            rows, plain(b, {k, n}), eb),
                                      rule));
  }
  auto eb = draw_encoding(input, (k + block - 1) / block * n, -4, 0, 0x0F);
  eb.block_size = block;
  for (std::uint8_t& code : b) code &= 0x0F;
  const oracle::floats reals = oracle::dequantize(plain(b, {k, n}), eb);
  bytes nibbles((k * n + 1) / 2);
  const auto weights =
      qarith::quantized(qarith::view_as<qarith::uint4>(nibbles, {k, n}),
                        qarith::blocked<qarith::uint4>(0, block, eb.scales, eb.zero_points));
  std::vector<float> back(k * n);
  require_of_every_backend(reals, back, [&](const auto& context) {
    qarith::quantize_linear(qarith::view(reals.values, {k, n}), weights, context);
    qarith::dequantize_linear(weights, back, context);
  });
  check(weights, oracle::biased_and_clipped(oracle::blocked_matmul(x, plain(b, {k, n}), eb), rule));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  input.PickValueInArray({&fuzz_quantize, &fuzz_product, &fuzz_requantization, &fuzz_layer})(input);
  return 0;
}
