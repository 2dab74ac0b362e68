// Halves, float codes and 2-bit codes: against the oracle, and against the same calls on floats.
#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <random>

#include "oracle/rounding.hpp"
#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/number_types.hpp"

namespace test {
namespace {

using namespace qarith;
using namespace number_types;

TEST_CASE("number types: every float code and every tie") {
  for (const known_type& t : float_codes) {
    const any_encoding e(t.type, 1);
    const std::vector<float> x = edges_of(t.fields);
    packed all(t, {2 * t.fields.sign()});
    words values;
    for (std::uint32_t code = 0; code < all.size; ++code) {
      all.set(code, code);
      values.push_back(bits(value(all, code)));
    }
    for (const bool saturate : {true, false}) {
      words codes;
      for (const float one : x) codes.push_back(code_of(one, t, 0, saturate));
      on_every_backend([&](const context& ctx) {
        packed q(t, {x.size()});
        quantize_linear(x, e, q(), {.saturate = saturate}, ctx);
        require_bits(q, codes);
        packed y(single, all.dims);
        dequantize_linear(all(), e, y(), ctx);
        require_bits(y, values, true);
      });
    }
  }
}

template <class T>
void require_scalar_conversions(const small_float& t) {
  for (std::uint32_t code = 0; code < 2 * t.sign(); ++code) {
    const float ours = std::bit_cast<T>(static_cast<decltype(T::bits)>(code));
    const float wanted = oracle::widen(code, t);
    if (bits(ours) != bits(wanted)) REQUIRE((oracle::is_nan(ours) && oracle::is_nan(wanted)));
  }
  for (const float x : edges_of(t)) {
    if (round_to<T>(x, false).bits != oracle::narrow(x, t, false)) FAIL(x);
    if constexpr (float_code<T>) {
      if (encoding<T>(-3).quantize(x).bits != oracle::narrow(oracle::divide(x, -3.0F), t, true))
        FAIL(x);
    }
  }
}

TEST_CASE("number types: one value converts as the oracle's does") {
  require_scalar_conversions<float16>(oracle::f16);
  require_scalar_conversions<bfloat16>(oracle::bf16);
  require_scalar_conversions<float8_e4m3fn>(oracle::e4m3fn);
  require_scalar_conversions<float8_e4m3fnuz>(oracle::e4m3fnuz);
  require_scalar_conversions<float8_e5m2>(oracle::e5m2);
  require_scalar_conversions<float8_e5m2fnuz>(oracle::e5m2fnuz);
  static_assert(encoding<float8_e4m3fn>(2).dequantize(encoding<float8_e4m3fn>(2).quantize(1000)) ==
                896);
  constexpr auto power = [](std::uint8_t code) { return std::bit_cast<float8_e8m0>(code); };
  static_assert(power(0) == 0x1p-127F && power(254) == 0x1p127F);
#if defined(__FLT16_MAX__) && defined(__x86_64__)
  static_assert(dtype_of<const _Float16> == dtype::float16);
#endif
  CHECK(per_axis<int2>(0, std::vector{power(126), power(129)}).scales() == std::vector{0.5F, 4.0F});
}

TEST_CASE("number types: every half and every tie") {
  for (const known_type& t : half_types) {
    // A code of 1 dequantizes to its scale, and a range of one value calibrates to it.
    std::vector<float> scales = edges_of(t.fields);
    std::erase_if(scales, [](float x) { return bits(x) << 1 >= 0xFF000000; });
    words expected;
    for (const float x : scales) expected.push_back(rounded(x, t));
    const auto e = per_axis<std::int8_t>(0, scales);
    const std::vector<std::int8_t> ones(scales.size(), 1);
    words finite;
    std::vector<float> sizes;
    for (std::uint32_t code = 0; code < 65536; ++code) {
      const std::uint32_t size = bits(oracle::widen(code, t.fields)) & 0x7FFFFFFF;
      if (size >= 0x7F800000) continue;
      finite.push_back(code);
      sizes.push_back(size == 0 ? 1 : real(size));
    }
    packed all(t, {finite.size()});
    for (std::size_t i = 0; i < all.size; ++i) all.set(i, finite[i]);
    on_every_backend([&](const context& ctx) {
      packed y(t, {scales.size()});
      dequantize_linear(ones, e, y(), ctx);
      require_bits(y, expected);
      CHECK((calibrate_symmetric<int2>(all(), by_axis(0), ctx).scales() == sizes));
    });
  }
}

TEST_CASE("number types: every half quantizes to the code that its float does") {
  for (const known_type& t : half_types) {
    // Neighbours differ in sign and size, so that a code in the wrong lane shows.
    packed all(t, {65536});
    for (std::uint32_t i = 0; i < 65536; ++i)
      all.set(i, (i / 2) ^ (i % 2 << 15) ^ (i % 32 / 2 << 5));
    packed wide = as_floats(all);
    for (const float scale : {0.25F, 0.0371F}) {
      const encoding<std::int8_t> e(scale, -3);
      on_every_backend([&](const context& ctx) {
        std::vector<std::int8_t> codes(all.size), expected(all.size);
        quantize_linear(all(), e, codes, ctx);
        quantize_linear(wide(), e, expected, ctx);
        CHECK((codes == expected));
      });
    }
  }
}

// Scales from 2^-126 to 2^100 take a shorter way to bfloat16, unless they share a call with others.
TEST_CASE(
    "number types: bytes round to bfloat16 at every tie, and at the limits of the short way") {
  const known_type& t = half_types[1];
  const auto check = [&](const std::vector<float>& scales, const std::vector<std::uint8_t>& codes,
                         int zero) {
    words expected;
    for (std::size_t i = 0; i < codes.size(); ++i) {
      expected.push_back(rounded(oracle::multiply(oracle::to_float(std::int64_t{codes[i]} - zero),
                                                  scales[i % scales.size()]),
                                 t));
    }
    const auto e = per_axis<std::uint8_t>(0, scales, std::vector(scales.size(), zero));
    on_every_backend([&](const context& ctx) {
      packed y(t, {codes.size()});
      dequantize_linear(codes, e, y(), ctx);
      require_bits(y, expected);
    });
  };
  std::vector<float> moderate = edges_of(t.fields);
  std::erase_if(moderate,
                [](float x) { return bits(x) < bits(0x1p-126F) || bits(x) >= bits(0x1p100F); });
  check(moderate, std::vector<std::uint8_t>(moderate.size(), 0), 1);

  std::vector<std::uint8_t> every_code(256);
  std::iota(every_code.begin(), every_code.end(), 0);
  for (const float power : {0x1p-140F, 0x1p-126F, 1.0F, 0x1p100F, 0x1p110F, 0x1p127F, -1.0F}) {
    for (const int ulps : {-257, -256, -128, -1, 0, 1, 127, 128, 129, 0x30000}) {
      for (const int zero : {0, 131, 255})
        check({real(bits(power) + static_cast<std::uint32_t>(ulps))}, every_code, zero);
    }
  }
  check({0.0F}, every_code, 131);
}

TEST_CASE("number types: each pair of types, with each kind of encoding, stride and precision") {
  std::vector<known_type> codes(std::begin(float_codes), std::end(float_codes));
  codes.insert(codes.end(), std::begin(integer_codes), std::end(integer_codes));
  const std::size_t rows = 15, columns = 149;
  std::size_t turn = 0;
  for (const known_type& from : {single, half_types[0], half_types[1]}) {
    for (const known_type& to : codes) {
      for (const std::size_t block : {1U, 3U, 32U, 149U}) {
        const std::size_t step = ++turn % 3 == 0 ? 3 : 1;
        const known_type precision = turn % 5 < 2 ? half_types[turn % 5] : single;
        CAPTURE(name(from.type), block, step, name(precision.type));
        const auto lowered = [&](float v) {
          return precision.bits == 32 ? v : oracle::widen(rounded(v, precision), precision.fields);
        };
        packed x = random_reals(from, {rows, columns}, step);
        const std::size_t blocks = (columns + block - 1) / block;
        std::vector<float> scales;
        std::vector<std::int64_t> zeros;
        for (std::size_t i = 0; i < rows * blocks; ++i) {
          scales.push_back(static_cast<float>(i % 23 + 1) * 0.37F);
          zeros.push_back(to.low == to.high ? 0 : static_cast<std::int64_t>(i % 2));
        }
        const any_encoding e = blocked(to.type, 1, block, scales, zeros);
        words expected, restored;
        for (std::size_t i = 0; i < x.size; ++i) {
          const std::size_t g = i / columns * blocks + i % columns / block;
          const std::uint32_t q =
              code_of(lowered(oracle::divide(lowered(value(x, i)), lowered(scales[g]))), to,
                      zeros[g], true);
          const std::int64_t whole = q > to.high ? q - (std::int64_t{1} << to.bits) : q;
          const float centred =
              to.low == to.high ? oracle::widen(q, to.fields) : oracle::to_float(whole - zeros[g]);
          expected.push_back(q);
          restored.push_back(rounded(oracle::multiply(centred, scales[g]), from));
        }
        on_every_backend([&](const context& ctx) {
          packed q(to, x.dims, step), y(from, x.dims, step);
          quantize_linear(x(), e, q(), {.precision = precision.type}, ctx);
          require_bits(q, expected);
          dequantize_linear(q(), e, y(), ctx);
          require_bits(y, restored);
        });
      }
    }
  }
}

TEST_CASE("number types: halves give what their floats give") {
  for (const known_type& t : half_types) {
    for (const std::size_t step : {1U, 2U}) {
      packed x = random_reals(t, {7, 147}, step), w = random_reals(t, {147, 83}, step),
             bias = random_reals(t, {83}, step);
      packed r = random_reals(t, {7, 83}, step), image = random_reals(t, {2, 5, 9, 9}, step);
      for (const std::size_t i : {0U, 83U, 1U})
        w.memory[i * step / 2] &= i * step % 2 == 0 ? 0xFFFF0000 : 0xFFFF;
      for (const std::size_t i : {0U, 83U, 1U})
        w.set(i, rounded(i == 0 ? 24 : -24, t));  // ties of sign
      packed fx = as_floats(x), fw = as_floats(w), fbias = as_floats(bias), fr = as_floats(r),
             fimage = as_floats(image);
      on_every_backend([&](const context& ctx) {
        const auto require_rounded = [&](const qarith::shape& dims, auto on_halves,
                                         auto on_floats) {
          packed y(t, dims, step), fy(single, dims);
          on_halves(y());
          on_floats(fy());
          words expected;
          for (std::size_t i = 0; i < y.size; ++i) expected.push_back(rounded(value(fy, i), t));
          require_bits(y, expected);
        };
        for (const dtype type :
             {dtype::int4, dtype::uint2, dtype::float4_e2m1, dtype::float8_e5m2}) {
          for (const grouping groups : {by_axis(1), by_block(1, 70), whole_tensor}) {
            require_rounded(
                {83, 147},
                [&](const auto& y) {
                  dequantize_linear(
                      transposed(quantize_weights(type, w(), {.groups = groups}, ctx)), y, ctx);
                },
                [&](const auto& y) {
                  dequantize_linear(
                      transposed(quantize_weights(type, fw(), {.groups = groups}, ctx)), y, ctx);
                });
          }
        }
        const linear layer(quantize_weights(w()), {.bias = bias()}),
            wide(quantize_weights(fw()), {.bias = fbias()});
        require_rounded(
            r.dims, [&](const auto& y) { layer(x(), y, ctx); },
            [&](const auto& y) { wide(fx(), y, ctx); });
        require_rounded(
            r.dims, [&](const auto& y) { layer(x(), y, {.residual = residual(r(), relu)}, ctx); },
            [&](const auto& y) { wide(fx(), y, {.residual = residual(fr(), relu)}, ctx); });
        const conv filter(
            quantize_weights(random_reals(t, {19, 5, 3, 3})(), {.groups = by_axis(0)}),
            conv_geometry{});
        require_rounded(
            {2, 19, 7, 7}, [&](const auto& y) { filter(image(), y, ctx); },
            [&](const auto& y) { filter(fimage(), y, ctx); });
        std::vector<std::uint8_t> q(x.size), fq(x.size);
        CHECK((dynamic_quantize_rows(x(), q, ctx).scales() ==
               dynamic_quantize_rows(fx(), fq, ctx).scales()));
        CHECK((q == fq));
        range_observer seen, fseen;
        seen.observe(w(), ctx);
        fseen.observe(fw(), ctx);
        CHECK(seen.percentile(90).high == fseen.percentile(90).high);
      });
    }
  }
}

TEST_CASE("number types: float codes are converted or refused, never read as integers") {
  const std::vector<float8_e4m3fn> a{round_to<float8_e4m3fn>(1.5F), round_to<float8_e4m3fn>(-20)};
  std::vector<std::int8_t> sums(2);
  const encoding<float8_e4m3fn> e(2);
  qlinear_add(quantized(a, e), quantized(a, e), quantized(sums, encoding<std::int8_t>()));
  CHECK(sums == std::vector<std::int8_t>{6, -80});
  CHECK(calibrate_symmetric<float8_e4m3fn>(real_range{-896, 1}) == e);

  packed q(float_codes[0], {2, 2}), x(single, {2, 2}), half(half_types[0], {2, 2});
  const any_encoding any = e;
  std::vector<std::int32_t> accumulators(4);
  require_error({"4 or 8 bits", "not float8_e4m3fn"}, [&] { return linear(quantized(q(), any)); });
  require_error({"int8_t or uint8_t"}, [&] { matmul_integer(q(), q(), accumulators); });
  require_error({"integer codes"}, [&] { audit(x(), quantized(q(), any)); });
  require_error({"integer codes"}, [&] {
    return range_observer().least_squared_error(any.type(), scheme::symmetric);
  });
  require_error({"always symmetric"}, [&] { calibrate(any.type(), scheme::asymmetric, x()); });
  require_error({"must be 0"}, [] { return encoding<float8_e5m2>(1, 1); });
  require_error({"must be 0"}, [&] { per_axis<float8_e4m3fn>(0, std::vector{1.0F, 1.0F}, a); });
  require_error({"precision"}, [&] { quantize_linear(x(), any, q(), {.precision = dtype::int8}); });
  require_error({"the output's type"}, [&] {
    const linear layer(quantize_weights(x()));
    layer(x(), half(), {.residual = residual(x())});
  });
}

TEST_CASE("observer: the lowest half is a mask") {
  qarith::range_observer seen;
  using qarith::bfloat16, qarith::float16, qarith::round_to;
  seen.observe(std::vector{round_to<bfloat16>(1), round_to<bfloat16>(-0x1.FEp127F)});
  seen.observe(std::vector{round_to<float16>(-2), round_to<float16>(-65504)});
  CHECK((seen.mask_count() == 2 && seen.min_max().low == -2 && seen.min_max().high == 1));
}

TEST_CASE("quantize_weights: symmetric 2-bit weights use all four codes") {
  for (const std::vector<float>& w : {std::vector<float>{-2, -1, 0, 1}, {6, 3, 0, -3}}) {
    const auto q = qarith::quantize_weights<qarith::int2>(w, {.groups = qarith::whole_tensor});
    std::vector<float> restored(4);
    qarith::dequantize_linear(q, restored);
    CHECK(restored == w);
  }
}

}  // namespace
}  // namespace test
