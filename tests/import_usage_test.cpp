// The imports' worked values, their memory and their errors.
#include <cmath>
#include <limits>
#include <qarith/qarith.hpp>

#include "support/allocation_count.hpp"
#include "support/backends.hpp"
#include "support/buffer.hpp"
#include "support/errors.hpp"
#include "support/guarded_import.hpp"
#include "support/random.hpp"
#include "support/weight_files.hpp"

namespace test {
namespace {

using oracle::bytes;
using qarith::context;
using qarith::gguf_type;
using qarith::linear;
using qarith::quantized;
using qarith::view;
using reals = std::vector<float>;

reals results(const linear& layer, const reals& x, const context& ctx, std::size_t bits = 8) {
  reals y(layer.outputs());
  layer(x, y, {.input_bits = bits}, ctx);
  return y;
}

TEST_CASE("imports: 16-bit activations keep the values beside an outlier") {
  reals x(32, 1);
  std::fill_n(x.begin(), 16, 3.0f);
  x[0] = 1016;
  std::vector<std::int8_t> codes(64);
  for (std::size_t k = 1; k < 32; ++k) codes[2 * k + k / 16] = 1;
  const linear layer(
      quantized(view(codes, {32, 2}), qarith::blocked<std::int8_t>(0, 16, reals(4, 1))));
  on_every_backend([&](const context& ctx) {
    CHECK(results(layer, x, ctx) == reals{0, 16});
    const reals y = results(layer, x, ctx, 16);
    CHECK(std::abs(y[0] - 45) + std::abs(y[1] - 16) < 1e-4f);
  });
}

TEST_CASE("imports: MatMulNBits gives 2032 with a g_idx, and 3048 with a zero point of 7.5") {
  reals x;
  std::vector<std::int32_t> g_idx;
  for (std::int32_t k = 0; k < 32; ++k) {
    g_idx.push_back(k % 2);
    x.push_back(k % 2 == 0 ? 127 : 0);
  }
  const linear grouped(
      qarith::import_matmul_nbits({32, 1, 16}, 4, bytes(16, 0x99), reals{1, 10}, bytes{}, g_idx));
  const linear halfway(
      qarith::import_matmul_nbits({16, 1, 16}, 4, bytes(8, 0x99), reals{1}, reals{7.5f}));
  on_every_backend([&](const context& ctx) {
    CHECK(results(grouped, x, ctx) == reals{2032});
    CHECK(results(halfway, reals(16, 127), ctx) == reals{3048});
  });
}

TEST_CASE("import_matmul_nbits: the typed form owns a copy of its inputs") {
  const auto check_ownership = []<class T>(T /*type*/, auto make_argument) {
    constexpr bool is_8_bit = std::same_as<T, std::uint8_t>;
    // K = 20 is two blocks of 16. Every code is one above its zero point.
    bytes codes(is_8_bit ? 64 : 32, is_8_bit ? 6 : 0x66);
    bytes zero_points(is_8_bit ? 4 : 2, is_8_bit ? 5 : 0x55);
    reals scales(4, 2);
    const auto w = qarith::transposed(qarith::import_matmul_nbits<T>(
        {20, 2, 16}, make_argument(codes), scales, make_argument(zero_points)));
    std::ranges::fill(codes, 0);
    std::ranges::fill(zero_points, 0);
    std::ranges::fill(scales, 0);
    reals y(40);
    qarith::dequantize_linear(w, y);
    CHECK(y == reals(40, 2));
  };
  const auto check_both_types = [&](auto make_argument) {
    check_ownership(qarith::uint4{}, make_argument);
    check_ownership(std::uint8_t{}, make_argument);
  };
  check_both_types([](bytes& data) -> bytes& { return data; });
  check_both_types([](bytes& data) { return std::as_bytes(std::span(data)); });
  check_both_types([](bytes& data) { return view(data); });
  check_both_types([](bytes& data) { return qarith::const_any_view(view(data)); });
}

TEST_CASE("imports: a layer takes at most 1.05 times the file's bytes, and halves stay halves") {
  generator random(160);
  std::vector<file_form> forms = gguf_forms();
  for (const std::size_t bits : dimensions{2, 4, 8}) {
    forms.insert(forms.end(), {{file_format::gptq_v1, bits, 128, group_order::shuffled},
                               {file_format::gptq_v2, bits, -1},
                               {file_format::nbits, bits, 32, {}, {}, zeros::absent},
                               {file_format::nbits, bits, 32, {}, {}, zeros::real}});
  }
  forms.insert(forms.end(), {{file_format::awq, 4, 32}, {file_format::nbits, 4, 32}});
  for (const file_form& form : forms) {
    INFO(form.name());
    const weight_file f = random_file(random, form, 1024, 256, 0, 0);
    const std::size_t file =
        f.codes.size() + f.zero_points.size() + f.scales.size() + 4 * f.g_idx.size();
    const qarith::block_weights w = guarded_import(f);
    CHECK(w.size_bytes() >= f.codes.size());
    CHECK(linear(w).size_bytes() <= file + file / 20);
  }
  const auto size_with = [&](real_type type) {
    return guarded_import(random_file(random, {file_format::nbits, 4, 32, {}, type}, 256, 64))
        .size_bytes();
  };
  CHECK(size_with(real_type::single) - size_with(real_type::half) == std::size_t{2} * 8 * 64);
}

TEST_CASE("imports: a repeated call allocates nothing") {
  generator random(161);
  for (const file_form& form : all_forms()) {
    INFO(form.name());
    const std::size_t k = form.usual_k();
    const qarith::block_weights w = guarded_import(random_file(random, form, k, 24));
    const linear layer(w);
    const floats x = random.activations({3, k});
    const std::vector<std::int8_t> codes(k, 1);
    reals y(std::size_t{3} * 24), row(24), column(k), all(k * 24);
    const auto calls = [&] {
      layer(view(x.values, {3, k}), y);
      layer(view(x.values, {3, k}), y, {.input_bits = 16});
      if (form.format == file_format::gguf)
        layer(quantized(codes, qarith::encoding<std::int8_t>()), row);
      qarith::dequantize_column(layer, 5, column);
      qarith::dequantize_linear(w, all);
    };
    calls();
    const std::size_t before = allocation_count();
    calls();
    const std::size_t after = allocation_count();
    CHECK(after == before);
  }
}

TEST_CASE("imports: an error names the size or the attribute that is wrong") {
  const bytes block(18);
  require_error({"import_gguf", "Q4_0", "K = 32", "N = 2", "36 bytes, not 18"},
                [&] { qarith::import_gguf(gguf_type::q4_0, block, {32, 2}); });
  require_error({"no gaps"}, [&] {
    qarith::import_gguf(gguf_type::q4_0, qarith::transposed(view(block, {2, 9})), {32, 1});
  });
  require_error({"ggml type 20", "Q6_K"},
                [&] { qarith::import_gguf(static_cast<gguf_type>(20), block, {32, 1}); });
  require_error({"gguf_bytes", "K is 32", "Q4_K", "multiple of 256"},
                [&] { qarith::gguf_bytes(gguf_type::q4_k, {32, 256}); });
  require_error({"overflows"},
                [&] { qarith::gguf_bytes(gguf_type::q4_0, {SIZE_MAX / 2 + 1, 64}); });

  generator random(162);
  for (const file_format format : {file_format::gptq_v1, file_format::awq, file_format::nbits}) {
    const bool nbits = format == file_format::nbits, awq = format == file_format::awq;
    const char* const name = nbits ? "import_matmul_nbits" : awq ? "import_awq" : "import_gptq";
    const weight_file good = random_file(
        random, {format, 4, 32, awq ? group_order::no_g_idx : group_order::in_order}, 64, 8);
    const auto refuses = [&](const char* phrase, auto spoil) {
      weight_file f = good;
      spoil(f);
      require_error({name, phrase}, [&] { guarded_import(f); });
    };
    refuses(nbits ? "B has shape" : "qweight has shape", [](weight_file& f) { f.codes.resize(8); });
    refuses(nbits ? "zero_points has shape" : "qzeros has shape",
            [](weight_file& f) { f.zero_points.resize(4); });
    refuses("scales has shape", [](weight_file& f) { f.scales.resize(8); });
    refuses("size 0 must be", [](weight_file& f) { f.group_size = 0; });
    if (awq) {
      refuses("N is 4 but must be a multiple of 8", [](weight_file& f) { f.n = 4; });
      continue;
    }
    refuses("bits is 3", [](weight_file& f) { f.bits = 3; });
    refuses("g_idx has 63 values but K is 64", [](weight_file& f) { f.g_idx.pop_back(); });
    refuses("g_idx[5] is 2 but there are 2 groups", [](weight_file& f) { f.g_idx[5] = 2; });
    refuses("g_idx[5] is -1", [](weight_file& f) { f.g_idx[5] = -1; });
  }

  const std::vector<std::int32_t> words(32), zero_words(1);
  require_error({"qweight has shape", "needs shape"},
                [&] { qarith::import_gptq({32, 8}, view(words, {8, 4}), zero_words, reals(8)); });
  require_error({"qweight must be row-major"}, [&] {
    qarith::import_gptq({32, 8}, qarith::transposed(view(words, {8, 4})), zero_words, reals(8));
  });
  require_error({"zero points are packed bytes", "float16"}, [&] {
    qarith::import_matmul_nbits({16, 1, 16}, 4, bytes(8), reals(1),
                                std::vector<qarith::float16>(1));
  });
}

TEST_CASE("imports: an error names the scale that is not finite") {
  generator random(163);
  for (const file_form& form : gguf_forms()) {
    for (std::size_t half = 0; half < form.halves; ++half) {
      weight_file f = random_file(random, form, 2 * static_cast<std::size_t>(form.group_size), 19);
      f.codes[(2 * 17 + 1) * form.block_bytes + form.halves_at + 2 * half + 1] = 0xFC;
      require_error({half == 0 ? "scale" : "offset", "block 1 of output 17 is not finite"},
                    [&] { guarded_import(f); });
    }
  }
  for (const real_type type : {real_type::half, real_type::bfloat, real_type::single}) {
    for (const bool scale : {true, false}) {
      weight_file f =
          random_file(random, {file_format::nbits, 4, 32, {}, type, zeros::real}, 64, 3);
      bytes& spoilt = scale ? f.scales : f.zero_points;
      std::fill(spoilt.end() - 2, spoilt.end(), 0xFF);
      require_error({scale ? "scale" : "zero point", "block 1 of output 2"},
                    [&] { guarded_import(f); });
    }
  }
}

TEST_CASE("imports: calls on them refuse what does not fit, and leave the output alone") {
  const qarith::block_weights w = qarith::import_gguf(gguf_type::q4_0, bytes(72), {64, 2}), none;
  const linear layer(w);
  reals x(64, 1);
  buffer<float> y({2}), column({64});
  buffer<std::int8_t> codes({64});
  CHECK((none.empty() && none.rows() == 0 && !w.empty() && layer.block_size() == 32));
  require_error({"weights are empty"}, [&] { return linear(none); });
  require_error({"weights are empty"}, [&] { qarith::dequantize_linear(none, y.view()); });
  require_error({"weights are empty"}, [&] { qarith::dequantize_column(none, 0, y.view()); });
  require_error({"layer is empty"}, [&] { qarith::dequantize_column(linear(), 0, y.view()); });
  require_error({"column 2 is outside"}, [&] { qarith::dequantize_column(w, 2, column.view()); });
  require_error({"column 2 is outside"},
                [&] { qarith::dequantize_column(layer, 2, column.view()); });
  require_error({"output has shape"}, [&] { qarith::dequantize_column(w, 0, y.view()); });
  require_error({"output has shape"}, [&] { qarith::dequantize_linear(w, y.view()); });
  require_error({"imported weights", "keep the bytes"}, [&] { return layer.weights(); });
  require_error({"float bias"}, [&] { return linear(w, {.bias = std::vector<std::int32_t>(2)}); });
  require_error({"input_bits is 12"}, [&] { layer(x, y.view(), {.input_bits = 12}); });
  const linear plain(qarith::quantize_weights(view(x, {32, 2})));
  require_error({"input_bits other than 8"},
                [&] { plain(reals(32), y.view(), {.input_bits = 16}); });

  std::vector<std::int8_t> given(64);
  const auto shorter = qarith::dynamic_quantize_blocks(x, 16, given);
  require_error({"blocks of 32"}, [&] { layer(quantized(given, shorter), y.view()); });
  require_error({"blocks of 32"},
                [&] { layer(quantized(given, qarith::encoding<std::int8_t>(1, 3)), y.view()); });
  require_error({"block size 24", "multiple of 16"},
                [&] { qarith::dynamic_quantize_blocks(x, 24, codes.view()); });
  x[40] = std::numeric_limits<float>::infinity();
  require_error({"row 0", "infinity"},
                [&] { qarith::dynamic_quantize_blocks(x, 32, codes.view()); });
  require_error({"row 0", "infinity"}, [&] {
    layer(x, quantized(view(given.data(), {2}), qarith::encoding<std::int8_t>()));
  });
  CHECK((y.is_untouched() && column.is_untouched() && codes.is_untouched()));
}

TEST_CASE("import_gguf: rows of bytes show that K and N are swapped") {
  const std::vector<std::uint8_t> file(std::size_t{64} * 36);
  require_error({"do not have N = 128 rows"}, [&] {
    qarith::import_gguf(qarith::gguf_type::q4_0, qarith::view(file, {64, 36}), {32, 128});
  });
}

}  // namespace
}  // namespace test
