// The golden hashes are the oracle's.
#include <ios>

#include "golden/cases.hpp"
#include "oracle/weights.hpp"
#include "support/catch.hpp"

namespace golden {
namespace {

struct by_oracle {
  static integers through_float8(const floats& x, const std::vector<float>& scales, bool saturate) {
    using namespace oracle;
    integers bits;
    for (std::size_t i = 0; i < x.values.size(); ++i) {
      const float scale = scales[i % scales.size()];
      const float in = widen(narrow(x.values[i], bf16, false), bf16);
      const std::uint32_t q = narrow(divide(in, scale), e4m3fn, saturate);
      bits.values.push_back(q);
      if (q % 128 != 127)
        bits.values.push_back(narrow(multiply(widen(q, e4m3fn), scale), f16, false));
    }
    return bits;
  }

  static integers quantize(const floats& x, const parameters& e) {
    return oracle::quantize(x, e, s8);
  }
  static integers quantize_int32(const integers& x, const parameters& e) {
    return oracle::quantize(x, e, s8);
  }
  static floats dequantize(const integers& q, const parameters& e) {
    return oracle::dequantize(q, e);
  }

  static parameters calibrate_columns(const floats& x, bool symmetric) {
    const parameters columns{std::vector<float>(x.shape[1]), {}, 1};
    return symmetric ? oracle::symmetric_encoding(x, s8, columns)
                     : oracle::asymmetric_encoding(x, s8, columns);
  }
  static parameters dynamic_rows(const floats& x) {
    return oracle::dynamic_encoding(x, {std::vector<float>(x.shape[0])});
  }

  static integers matmul(const integers& a, const integers& za, const integers& b,
                         const integers& zb, bool /*packed*/) {
    return oracle::matmul(a, za, b, zb);
  }

  static floats layer_on_floats(const floats& x, const layer& l) {
    const parameters rows = dynamic_rows(x);
    return oracle::real_results(
        oracle::scaled_matmul(oracle::quantize(x, rows, u8), rows, l.b, l.b_encoding), l.output);
  }
  static floats blocked_layer(const floats& x, const layer& l, bool /*four_bits*/) {
    return oracle::biased_and_clipped(oracle::blocked_matmul(x, l.b, l.b_encoding), l.output);
  }
  static std::array<floats, 3> imported(const oracle::weight_file& file, const floats& x) {
    const oracle::block_matrix w = oracle::read(file);
    return {oracle::dequantize(w), oracle::blocked_matmul(x, w, 8),
            oracle::blocked_matmul(x, w, 16)};
  }
  static floats round_trip_int4(const floats& x, const parameters& e) {
    return oracle::dequantize(oracle::quantize(x, e, s4), e);
  }
  static parameters int4_weight_blocks(const floats& w, std::size_t size) {
    return oracle::weight_encoding(w, s4, s4, true,
                                   {std::vector<float>(w.values.size() / size), {}, 1, size});
  }
  static floats layer_to_floats(const integers& a, const parameters& e, const layer& l) {
    return oracle::real_results(oracle::scaled_matmul(a, e, l.b, l.b_encoding), l.output);
  }
  static integers layer_on_codes(const integers& a, const parameters& e, const layer& l,
                                 const parameters& y) {
    return oracle::requantize(oracle::scaled_matmul(a, e, l.b, l.b_encoding), l.output, y, s8);
  }

  static integers conv(const integers& x, const parameters& e, const layer& l,
                       const oracle::geometry& g, const parameters& ey, const integers* r) {
    const integers y = oracle::channels_first(
        oracle::requantize(oracle::scaled_conv(x, e, l.b, l.b_encoding, g), l.output, ey, s8));
    return r == nullptr ? y : combine(y, ey, *r, ey, ey, false);
  }
  static integers combine(const integers& a, const parameters& ea, const integers& b,
                          const parameters& eb, const parameters& ey, bool multiplies) {
    return quantize(oracle::combine(dequantize(a, ea), dequantize(b, eb), multiplies), ey);
  }
  static integers recode(const integers& x, const parameters& e, const parameters& ey,
                         bool /*by_table*/) {
    return quantize(dequantize(x, e), ey);
  }
  static integers pool(const integers& x, const parameters& e, const oracle::pooling& g,
                       bool averages, const parameters& ey) {
    return oracle::pool(x, e, g, averages, ey, s8);
  }
};

TEST_CASE("golden hashes: are those of the oracle's results") {
  for (const auto& c : cases<by_oracle>) {
    const std::uint64_t found = c.hash_with({});
    INFO(c.name << " hashes to 0x" << std::hex << found);
    CHECK(found == c.expected);
  }
}

}  // namespace
}  // namespace golden
