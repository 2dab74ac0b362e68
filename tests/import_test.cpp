// Imported weights and their products, against the oracle's reading of the same bytes.
#include <cmath>
#include <limits>
#include <qarith/qarith.hpp>

#include "oracle/operators.hpp"
#include "support/backends.hpp"
#include "support/encodings.hpp"
#include "support/errors.hpp"
#include "support/guarded_import.hpp"
#include "support/random_layers.hpp"
#include "support/weight_files.hpp"

namespace test {
namespace {

using qarith::context;
using qarith::linear;
using qarith::quantized;
using qarith::view;

// N, or for AWQ the next that it allows.
std::size_t columns(const file_form& form, std::size_t n) {
  return form.format == file_format::awq ? (n + 7) / 8 * 8 : n;
}

// A byte of packed zero points that are all the maximum code, or all 0.
int get_zero_point_byte(const file_form& form, bool maximum) {
  if (form.format != file_format::gptq_v1) return maximum ? 0xFF : 0;
  return maximum ? 0xFF - 0xFF / ((1 << form.bits) - 1) : 0xFF;  // each field is one less
}

floats rows_of(const floats& x, std::size_t first, std::size_t count) {
  const float* const begin = x.values.data() + first * x.shape[1];
  return {{count, x.shape[1]}, {begin, begin + count * x.shape[1]}};
}

void check_product(const linear& layer, const floats& x, std::size_t bits, const floats& expected,
                   const context& ctx, layout memory = layout::dense) {
  CAPTURE(x.shape, bits, memory);
  buffer<float> y(expected.shape, memory);
  layer(buffer<float>(x, memory).view(), y.view(), {.input_bits = bits}, ctx);
  y.consume(expected);
}

template <class Weights>
void check_column(const Weights& w, const floats& all, std::size_t j, layout memory) {
  floats expected{{all.shape[0]}, {}};
  for (std::size_t k = 0; k < all.shape[0]; ++k)
    expected.values.push_back(all.values[k * all.shape[1] + j]);
  buffer<float> y(expected.shape, memory);
  qarith::dequantize_column(w, j, y.view());
  y.consume(expected);
}

// The weights, and products with both widths of activations.
void check_file(const weight_file& file, const floats& x) {
  CAPTURE(file.k, file.n);
  const oracle::block_matrix model = oracle::read(file);
  const floats weights = oracle::dequantize(model);
  const floats coarse = oracle::blocked_matmul(x, model, 8),
               fine = oracle::blocked_matmul(x, model, 16);
  on_every_backend([&](const context& ctx) {
    const qarith::block_weights w = guarded_import(file, ctx);
    buffer<float> y(weights.shape);
    qarith::dequantize_linear(w, y.view(), ctx);
    y.consume(weights);
    check_product(linear(w), x, 8, coarse, ctx);
    check_product(linear(w), x, 16, fine, ctx);
  });
}

TEST_CASE("imports: dequantize to the format's own values, whole or a column at a time") {
  generator random(150);
  for (const file_form& form : all_forms()) {
    INFO(form.name());
    const std::size_t n = columns(form, random.size(17, 40));
    const weight_file file = random_file(random, form, form.usual_k(), n);
    const floats expected = oracle::dequantize(oracle::read(file));
    const qarith::block_weights w = guarded_import(file);
    REQUIRE((w.rows() == file.k && w.columns() == n));
    buffer<float> y(expected.shape, random.pick(all_layouts));
    qarith::dequantize_linear(w, y.view());
    y.consume(expected);
    for (const std::size_t j : dimensions{0, 7, 16, n - 1}) {
      check_column(w, expected, j, layout::dense);
      check_column(linear(w), expected, j, layout::spaced);
    }
  }
}

TEST_CASE("imports: a row has the oracle's bits in a batch of any size") {
  generator random(151);
  for (const file_form& form : all_forms()) {
    INFO(form.name());
    const std::size_t n = columns(form, random.size(65, 90));
    const weight_file file = random_file(random, form, form.usual_k(), n);
    const oracle::block_matrix model = oracle::read(file);
    floats x = random.activations({14, file.k});
    std::fill_n(&x.values[3 * file.k], file.k - 5, 0.0f);  // blocks of zeros
    for (std::size_t k = 0; k < file.k; ++k)
      x.values[5 * file.k + k] *= 0x1p-135f;  // subnormal scales
    for (const std::size_t bits : dimensions{8, 16}) {
      const floats y = oracle::blocked_matmul(x, model, bits);
      on_every_backend([&](const context& ctx) {
        const linear layer(guarded_import(file, ctx));
        for (std::size_t m = 1; m <= 14; ++m) {
          const std::size_t first = random.size(0, 14 - m);
          check_product(layer, rows_of(x, first, m), bits, rows_of(y, first, m), ctx,
                        all_layouts[m % all_layouts.size()]);
        }
      });
    }
  }
}

TEST_CASE("imports: take small and ragged sizes, and K or N of 0") {
  generator random(152);
  for (const file_form& form : all_forms()) {
    INFO(form.name());
    const auto unit =
        static_cast<std::size_t>(form.format == file_format::gguf ? form.group_size : 1);
    const std::size_t k = unit == 1 ? random.size(2, 70) : unit;
    for (const dimensions& size :
         {dimensions{0, 5}, {k, 0}, {0, 0}, {unit, 1}, {k, 15}, {2 * k, 17}}) {
      const weight_file file = random_file(random, form, size[0], columns(form, size[1]));
      check_file(file, random.activations({3, size[0]}));
    }
    check_file(random_file(random, form, k, 8), {{0, k}, {}});
  }
}

TEST_CASE("imports: accumulators are exact at the extreme codes") {
  generator random(153);
  for (const file_form& form : all_forms()) {
    INFO(form.name());
    const std::size_t k = 512, n = 8;
    floats x{{7, k}, {}};
    for (std::size_t i = 0; i < 7 * k; ++i)
      x.values.push_back(i / k % 2 == 0 || (i / k == 5 && i % 4 < 2) ? 127 : -127);
    for (const int byte : {0x00, 0x7F, 0x80, 0xFF}) {
      CAPTURE(byte);
      weight_file file =
          random_file(random, form, k, n, byte, get_zero_point_byte(form, byte == 0));
      // Q6_K's sub-scales are -128 and 127 in turn.
      for (std::size_t i = 0; form.ggml_type == oracle::q6_k && i < 2 * n; ++i)
        std::fill_n(&file.codes[210 * i + 192], 16, i % 2 == 0 ? 0x80 : 0x7F);
      const oracle::block_matrix model = oracle::read(file);
      const floats coarse = oracle::blocked_matmul(x, model, 8),
                   fine = oracle::blocked_matmul(x, model, 16);
      const integers lowest = filled({7, k}, -128);
      const floats given =
          oracle::blocked_matmul(lowest, std::vector(7 * model.blocks.size(), 0.5f), model);
      const bool takes_codes =
          form.order <= group_order::in_order && (form.group_size < 0 || form.group_size % 16 == 0);
      const buffer<std::int8_t> codes(lowest);
      on_every_backend([&](const context& ctx) {
        const linear layer(guarded_import(file, ctx));
        check_product(layer, x, 8, coarse, ctx);
        check_product(layer, rows_of(x, 1, 1), 8, rows_of(coarse, 1, 1), ctx);
        check_product(layer, x, 16, fine, ctx);
        if (!takes_codes) return;
        buffer<float> y(given.shape);
        layer(quantized(codes.view(), qarith::encoding<std::int8_t>(0.5f)), y.view(), ctx);
        y.consume(given);
      });
    }
  }
}

TEST_CASE("imports: a group of over 32768 inputs is cut into blocks") {
  generator random(154);
  const std::size_t k = 70'000;
  check_file(random_file(random, {file_format::gptq_v1, 8, -1}, k, 1, 0, 0xFE),
             {{1, k}, std::vector(k, -1.0f)});
}

TEST_CASE("imports: x that is quantized once gives the same bits") {
  generator random(155);
  for (const file_form& form : all_forms()) {
    INFO(form.name());
    const weight_file file = random_file(random, form, form.usual_k(), 24);
    const floats x = random.activations({5, file.k});
    const floats expected = oracle::blocked_matmul(x, oracle::read(file), 8);
    const linear layer(guarded_import(file));
    on_every_backend([&](const context& ctx) {
      const layout memory = random.pick(all_layouts);
      buffer<std::int8_t> codes(x.shape, memory);
      buffer<float> y(expected.shape);
      const auto e = qarith::dynamic_quantize_blocks(buffer<float>(x, memory).view(),
                                                     layer.block_size(), codes.view(), ctx);
      const auto call = [&] { layer(quantized(codes.view(), e), y.view(), ctx); };
      if (form.order > group_order::in_order || (form.group_size > 0 && form.group_size % 16 != 0))
        return require_error({"g_idx"}, call);
      call();
      y.consume(expected);
    });
  }
}

TEST_CASE("imports: NaN or infinity spoils its own row alone") {
  generator random(156);
  for (const file_form& form : all_forms()) {
    INFO(form.name());
    const weight_file file = random_file(random, form, form.usual_k(), 24);
    const floats clean = random.activations({4, file.k});
    floats x = clean;
    x.values[file.k - 1] = std::numeric_limits<float>::quiet_NaN();
    x.values[2 * file.k] = -std::numeric_limits<float>::infinity();
    const linear layer(guarded_import(file));
    on_every_backend([&](const context& ctx) {
      for (const std::size_t bits : dimensions{8, 16}) {
        floats y{{4, 24}, std::vector<float>(96)}, expected = y;
        layer(view(clean.values, x.shape), expected.values, {.input_bits = bits}, ctx);
        layer(view(x.values, x.shape), y.values, {.input_bits = bits}, ctx);
        for (const std::size_t row : dimensions{0, 2}) {
          REQUIRE(std::ranges::all_of(rows_of(y, row, 1).values,
                                      [](float v) { return std::isnan(v); }));
          require_identical(rows_of(y, row + 1, 1), rows_of(expected, row + 1, 1));
        }
      }
    });
  }
}

TEST_CASE("imports: threads change no bit") {
  generator random(157);
  const std::vector<file_form> forms = all_forms();
  for (std::size_t i = 0; i < forms.size(); i += 5) {
    INFO(forms[i].name());
    const std::size_t k = 512, n = 1048;
    const weight_file file = random_file(random, forms[i], k, n);
    const floats x = random.activations({67, k});
    const auto results = [&](const context& ctx) {
      const qarith::block_weights w = guarded_import(file, ctx);
      std::vector<float> all((k + std::size_t{67} * 3 + 1) * n);
      std::vector<std::int8_t> codes(x.values.size());
      float* const y = all.data() + k * n;
      qarith::dequantize_linear(w, view(all.data(), {k, n}), ctx);
      const linear layer(w);
      layer(view(x.values, x.shape), view(y, {67, n}), ctx);
      layer(view(x.values, x.shape), view(y + 67 * n, {67, n}), {.input_bits = 16}, ctx);
      layer(view(x.values.data(), {k}), view(y + 134 * n, {n}), ctx);
      const auto e = qarith::dynamic_quantize_blocks(view(x.values, x.shape), 32, codes, ctx);
      qarith::dequantize_linear(view(codes, x.shape), e, view(y + 135 * n, x.shape));
      return all;
    };
    const std::vector<float> expected = results({});
    REQUIRE(on_threads(3, [&] {
              on_every_backend([&](const context& ctx) {
                REQUIRE(std::memcmp(results(ctx).data(), expected.data(), 4 * expected.size()) ==
                        0);
              });
            }) > 1);
  }
}

TEST_CASE("dequantize_column: reads every kind of layer") {
  generator random(158);
  for (const code_type type : weight_types) {
    // The last K is too long for one slice of 8-bit panels.
    for (const std::size_t k : dimensions{1, 70, 33'101}) {
      const std::size_t n = k > 100 ? 2 : 19;
      for (const coded& b :
           {random_operand(random, type, {k, n}), random_operand(random, type, {k, n}, n, 1),
            random_blocked_weights(random, type, k, n, 32)}) {
        CAPTURE(type.min, type.max, k, b.encoding.scales.size());
        const floats expected = oracle::dequantize(b.codes, b.encoding);
        with_weight_type(type, [&]<class T>(T /*type*/) {
          const buffer<T> codes(b.codes);
          on_every_backend([&](const context& ctx) {
            const linear layer(quantized(codes.view(), axis_encoding_of<T>(b.encoding)), ctx);
            check_column(layer, expected, n - 1, layout::dense);
            if (k < 100) check_column(layer, expected, 3, layout::spaced);
          });
        });
      }
    }
  }
}

}  // namespace
}  // namespace test
