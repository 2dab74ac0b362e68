// The importers on empty matrices, sizes that overflow, and padded inputs.
#include <qarith/qarith.hpp>

#include "support/buffer.hpp"
#include "support/errors.hpp"
#include "support/guarded_import.hpp"
#include "support/random.hpp"
#include "support/weight_files.hpp"

namespace test {
namespace {

using oracle::bytes;
using qarith::gguf_type;
using qarith::view;
using reals = std::vector<float>;

// 2^48 with a 64-bit size_t: a loop over it takes hours, and an allocation of it fails.
constexpr std::size_t huge = SIZE_MAX / 65536 + 1;
constexpr qarith::gguf_shape empty_shapes[] = {{0, huge}, {huge, 0}, {0, 0}};

// A file with these attributes and no data.
weight_file make_empty_file(const file_form& form, std::size_t k, std::size_t n) {
  return {form.format, form.ggml_type, k, n, form.bits, form.group_size, form.scale_type, false};
}

const char* get_importer_name(const file_form& form) {
  return form.format == file_format::gguf    ? "import_gguf"
         : form.format == file_format::awq   ? "import_awq"
         : form.format == file_format::nbits ? "import_matmul_nbits"
                                             : "import_gptq";
}

void check_empty_weights(const qarith::block_weights& w, std::size_t k, std::size_t n) {
  CHECK((!w.empty() && w.rows() == k && w.columns() == n));
  CHECK(w.size_bytes() < 1024);
  reals y;
  qarith::dequantize_linear(w, y);
  qarith::dequantize_linear(w, qarith::transposed(view(y, {n, k})));
  const qarith::linear layer(w);
  if (n == 0) return require_error({"column 0"}, [&] { qarith::dequantize_column(w, 0, y); });
  qarith::dequantize_column(w, n - 1, y);
  qarith::dequantize_column(layer, n - 1, y);
}

TEST_CASE("imports: K or N of 0 takes constant time and memory") {
  for (const file_form& form : all_forms()) {
    for (const auto& [k, n] : empty_shapes) {
      INFO(form.name());
      check_empty_weights(guarded_import(make_empty_file(form, k, n)), k, n);
    }
  }
  // A view with a stride of 0 is long, but has one element in memory.
  const std::int32_t group = 0;
  check_empty_weights(
      qarith::import_gptq({huge, 0, 4, 1}, bytes{}, bytes{}, reals{}, view(&group, {huge}, {0})),
      huge, 0);
}

TEST_CASE("import_matmul_nbits: the typed form takes empty matrices, and rejects overflow") {
  for (const auto& [k, n] : empty_shapes) {
    CHECK(qarith::import_matmul_nbits({k, n, 16}, bytes{}, reals{}).codes.shape() ==
          qarith::shape{k, n});
    CHECK(qarith::import_matmul_nbits<std::uint8_t>({k, n, 16}, bytes{}, reals{}).codes.empty());
  }
  require_error({"import_matmul_nbits", "K = ", "overflows"},
                [] { qarith::import_matmul_nbits({huge, huge, 16}, bytes{}, reals{}); });
}

TEST_CASE("quantize_gguf: K or N of 0 takes constant time and memory") {
  for (const file_form& form : gguf_forms()) {
    for (const qarith::gguf_shape& size : empty_shapes) {
      CAPTURE(form.name(), size.k, size.n);
      const auto type = static_cast<gguf_type>(form.ggml_type);
      const auto w = view(reals{}, {size.k, size.n});
      bytes file;
      CHECK(qarith::gguf_bytes(type, size) == 0);
      qarith::quantize_gguf(type, w, file);
      check_empty_weights(qarith::quantize_weights(type, w), size.k, size.n);
    }
  }
}

TEST_CASE("dynamic_quantize_blocks: an empty x takes constant time and memory") {
  std::vector<std::int8_t> codes;
  for (const auto& [k, row_count] : empty_shapes) {
    CHECK(
        qarith::dynamic_quantize_blocks(view(reals{}, {row_count, k}), 32, codes).scales().empty());
  }
}

TEST_CASE("imports: sizes are validated before anything is allocated for them") {
  for (const file_form& form : all_forms()) {
    INFO(form.name());
    const char* const name = get_importer_name(form);
    require_error({name, "bytes"}, [&] { guarded_import(make_empty_file(form, huge, 8)); });
    require_error({name, "bytes"}, [&] { guarded_import(make_empty_file(form, 256, huge / 256)); });
    // The first product wraps to 0, which is the size of the inputs.
    for (const qarith::gguf_shape& size :
         {qarith::gguf_shape{huge, huge}, {SIZE_MAX, 0}, {0, SIZE_MAX}}) {
      const std::string phrase =
          "K = " + std::to_string(size.k) + " and N = " + std::to_string(size.n) + " overflows";
      require_error({name, phrase.c_str()},
                    [&] { guarded_import(make_empty_file(form, size.k, size.n)); });
    }
  }
}

TEST_CASE("imports: a group_size above K is one group") {
  generator random(164);
  for (const file_format format : {file_format::gptq_v1, file_format::awq}) {
    weight_file file = random_file(random, {format, 4, -1}, 40, 8);
    const floats expected = oracle::dequantize(oracle::read(file));
    file.group_size = INT64_MAX;
    buffer<float> y(expected.shape);
    qarith::dequantize_linear(guarded_import(file), y.view());
    y.consume(expected);
    file.group_size = INT64_MIN;
    require_error({"group_size -9223372036854775808"}, [&] { guarded_import(file); });
  }
}

TEST_CASE("import_matmul_nbits: an error names an invalid block_size") {
  for (const std::size_t block_size : dimensions{0, 7, SIZE_MAX / 2 + 1, SIZE_MAX - 3, SIZE_MAX}) {
    const std::string phrase = "block_size " + std::to_string(block_size);
    for (const qarith::matmul_nbits_shape& size :
         {qarith::matmul_nbits_shape{16, 4, block_size}, {16, 0, block_size}, {0, 4, block_size}}) {
      require_error({"import_matmul_nbits", phrase.c_str()},
                    [&] { qarith::import_matmul_nbits(size, 4, bytes{}, reals(size.n)); });
      require_error({"import_matmul_nbits", phrase.c_str()},
                    [&] { qarith::import_matmul_nbits(size, bytes{}, reals(size.n)); });
    }
  }
  check_empty_weights(qarith::import_matmul_nbits({16, 0, huge}, 4, bytes{}, reals{}), 16, 0);
  check_empty_weights(qarith::import_matmul_nbits({0, 4, huge}, 4, bytes{}, reals{}), 0, 4);
}

TEST_CASE("import_matmul_nbits: ignores the padding of a g_idx in whole blocks") {
  generator random(165);
  for (const std::size_t bits : dimensions{2, 4, 8}) {
    for (const group_order order :
         {group_order::in_order, group_order::shuffled, group_order::unequal}) {
      for (const std::size_t k : dimensions{5, 70}) {
        const file_form form{file_format::nbits, bits, 32, order};
        CAPTURE(form.name(), k);
        const weight_file file = random_file(random, form, k, 19);
        const oracle::block_matrix model = oracle::read(file);
        const floats x = random.activations({2, k});
        const auto block_count = static_cast<std::int32_t>((k + 31) / 32);
        for (const std::int32_t padding : {0, block_count - 1, block_count, -1}) {
          weight_file padded = file;
          padded.g_idx.resize((k + 31) / 32 * 32, padding);
          const qarith::block_weights w = guarded_import(padded);
          buffer<float> weights({k, 19}), y({2, 19});
          qarith::dequantize_linear(w, weights.view());
          weights.consume(oracle::dequantize(model));
          const qarith::linear layer(w);
          layer(view(x.values, x.shape), y.view());
          y.consume(oracle::blocked_matmul(x, model, 8));
        }
      }
    }
  }
}

TEST_CASE("import_matmul_nbits: takes a padded g_idx with strides or a run-time type") {
  std::vector<std::int32_t> interleaved(64, 1), contiguous(32, 1);
  interleaved[2] = contiguous[1] = 0;
  reals expected(20, 10);
  expected[1] = 1;
  for (const qarith::const_any_view& g_idx :
       {qarith::const_any_view(view(contiguous)),
        qarith::const_any_view(view(interleaved.data(), {32}, {2}))}) {
    reals y(20);
    qarith::dequantize_linear(
        qarith::import_matmul_nbits({20, 1, 16}, 4, bytes(16, 0x99), reals{1, 10}, bytes{}, g_idx),
        y);
    CHECK(y == expected);
  }
}

TEST_CASE("imports: g_idx has no other length, and GPTQ's is never padded") {
  generator random(166);
  weight_file file = random_file(random, {file_format::nbits, 4, 16, group_order::in_order}, 40, 8);
  for (const std::size_t length : dimensions{39, 41, 47, 49, 64}) {
    file.g_idx.resize(length);
    require_error({"g_idx has", "K is 40, or 48"}, [&] { guarded_import(file); });
  }
  file = random_file(random, {file_format::gptq_v1, 4, 16, group_order::in_order}, 40, 8);
  file.g_idx.resize(48);
  require_error({"g_idx has 48 values but K is 40"}, [&] { guarded_import(file); });
}

}  // namespace
}  // namespace test
