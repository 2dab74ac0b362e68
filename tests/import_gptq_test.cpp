// How import_gptq reads the zero points of each checkpoint version.
#include <qarith/qarith.hpp>

#include "support/backends.hpp"
#include "support/errors.hpp"

namespace test {
namespace {

using qarith::gptq_version;
using reals = std::vector<float>;
using words = std::vector<std::uint32_t>;

std::uint32_t repeat_field(std::uint32_t value, std::size_t bits) {
  return UINT32_MAX / ((1U << bits) - 1) * value;
}

// Every code is `code`, and every scale is 1.
qarith::block_weights import_constant(const qarith::gptq_shape& size, std::uint32_t code,
                                      const words& qzeros,
                                      const std::vector<std::int32_t>& g_idx = {}) {
  const std::size_t group_count = size.k / static_cast<std::size_t>(size.group_size);
  return qarith::import_gptq(size,
                             words(size.k * size.bits / 32 * size.n, repeat_field(code, size.bits)),
                             qzeros, reals(group_count * size.n, 1), g_idx);
}

reals dequantize(const qarith::block_weights& w) {
  reals y(w.rows() * w.columns());
  qarith::dequantize_linear(w, y);
  return y;
}

TEST_CASE("import_gptq: the v1 word 0x7777774F has the zero points 0, 5 and 8") {
  const qarith::block_weights w = import_constant({32, 8, 4, 32}, 3, {0x7777774F});
  reals first_row = dequantize(w);
  first_row.resize(8);
  CHECK(first_row == reals{3, -2, -5, -5, -5, -5, -5, -5});
}

TEST_CASE("import_gptq: a field of all ones is 0 in v1, and the maximum code in v2") {
  for (const std::size_t bits : {2U, 4U, 8U}) {
    for (const gptq_version version : {gptq_version::v1, gptq_version::v2}) {
      CAPTURE(bits, version);
      const qarith::block_weights w =
          import_constant({64, 32, bits, 32, version}, 3, words(2 * bits, UINT32_MAX));
      const auto expected = static_cast<float>(version == gptq_version::v1 ? 3 : 4 - (1 << bits));
      CHECK(dequantize(w) == reals(std::size_t{64} * 32, expected));
      const qarith::linear layer(w);
      on_every_backend([&](const qarith::context& ctx) {
        reals y(32);
        layer(reals(64, 127), y, ctx);
        CHECK(y == reals(32, 64 * 127 * expected));
      });
    }
  }
}

TEST_CASE("import_gptq: rejects a symmetric checkpoint of the other version") {
  std::vector<std::int32_t> alternating(128);
  for (std::size_t i = 1; i < 128; i += 2) alternating[i] = 1;
  for (const std::size_t bits : {2U, 4U, 8U}) {
    for (const bool is_v1 : {true, false}) {
      for (const std::size_t n : {1U, 3U, 32U, 35U}) {
        CAPTURE(bits, is_v1, n);
        const std::uint32_t midpoint = 1U << (bits - 1), field = is_v1 ? midpoint : midpoint - 1;
        const qarith::gptq_shape labeled{128, n, bits, 64,
                                         is_v1 ? gptq_version::v1 : gptq_version::v2};
        const qarith::gptq_shape other{128, n, bits, 64,
                                       is_v1 ? gptq_version::v2 : gptq_version::v1};
        const char* const advice = is_v1 ? "pass gptq_version::v2" : "pass gptq_version::v1";
        const std::size_t row_words = (n * bits + 31) / 32;
        const words qzeros(2 * row_words, repeat_field(field, bits));
        require_error({"import_gptq", "qzeros", advice},
                      [&] { import_constant(labeled, midpoint, qzeros); });
        require_error({advice}, [&] { import_constant(labeled, midpoint, qzeros, alternating); });
        CHECK(dequantize(import_constant(other, midpoint, qzeros)) == reals(128 * n, 0));

        // The fields that pad a row to whole words have no effect.
        words zero_padded = qzeros;
        for (const std::size_t index : {row_words - 1, 2 * row_words - 1})
          zero_padded[index] &= UINT32_MAX >> (32 * row_words - n * bits);
        require_error({advice}, [&] { import_constant(labeled, midpoint, zero_padded); });

        // One different field, the last of the last group, makes the tensor asymmetric.
        words asymmetric = qzeros;
        asymmetric.back() ^= 1U << (n - 1) * bits % 32;
        CHECK_NOTHROW(import_constant(labeled, midpoint, asymmetric));

        // The message says how to import a tensor whose label was right.
        const std::uint32_t converted = is_v1 ? field + 1 : field - 1;
        const std::string phrase = "set every field to " + std::to_string(converted);
        require_error({phrase.c_str()}, [&] { import_constant(labeled, midpoint, qzeros); });
        CHECK(dequantize(import_constant(other, midpoint,
                                         words(qzeros.size(), repeat_field(converted, bits)))) ==
              reals(128 * n, is_v1 ? -1 : 1));
      }
    }
  }
}

TEST_CASE("import_gptq: checks the version of zero points that are bytes or have a run-time type") {
  const words qweight(32);
  const std::vector<std::uint8_t> byte_fields(4, 0x88);
  const std::vector<std::int32_t> word_fields{0x77777777};
  require_error({"gptq_version::v2"},
                [&] { qarith::import_gptq({32, 8}, qweight, byte_fields, reals(8)); });
  require_error({"gptq_version::v1"}, [&] {
    qarith::import_gptq({32, 8, 4, -1, gptq_version::v2}, qweight,
                        qarith::const_any_view(qarith::view(word_fields)), reals(8));
  });
}

TEST_CASE("import_gptq: the versions are numbered 1 and 2, and any other number is an error") {
  STATIC_REQUIRE(static_cast<int>(gptq_version::v1) == 1);
  STATIC_REQUIRE(static_cast<int>(gptq_version::v2) == 2);
  for (const int number : {0, 3, 7, 257, -1}) {
    const std::string phrase = "version is " + std::to_string(number);
    const auto version = static_cast<gptq_version>(number);
    require_error({"import_gptq", phrase.c_str()},
                  [&] { import_constant({32, 8, 4, 32, version}, 0, {0}); });
    require_error({phrase.c_str()}, [&] { import_constant({0, 0, 4, 32, version}, 0, {}); });
  }
}

}  // namespace
}  // namespace test
