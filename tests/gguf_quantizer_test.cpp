// quantize_gguf, whose bytes the oracle reads back, and quantize_weights for GGUF's types.
#include <cmath>
#include <limits>
#include <qarith/qarith.hpp>

#include "support/backends.hpp"
#include "support/buffer.hpp"
#include "support/errors.hpp"
#include "support/random.hpp"
#include "support/weight_files.hpp"

namespace test {
namespace {

using qarith::gguf_type;
using qarith::view;

gguf_type type_of(const file_form& form) { return static_cast<gguf_type>(form.ggml_type); }

// Nearly Gaussian, with a deviation of about `size`.
floats bell(generator& random, const dimensions& shape, float size) {
  floats w{shape, std::vector<float>(element_count(shape))};
  for (float& value : w.values) {
    std::int64_t sum = 0;
    for (int i = 0; i < 12; ++i) sum += random.integer(-2048, 2048);
    value = static_cast<float>(sum) / 4096 * size;
  }
  return w;
}

weight_file quantize(const file_form& form, const floats& w, layout memory = layout::dense,
                     const qarith::context& ctx = {}) {
  weight_file f{form.format, form.ggml_type,  w.shape[0], w.shape[1],
                form.bits,   form.group_size, {},         false};
  const std::size_t size = qarith::gguf_bytes(type_of(form), {f.k, f.n});
  buffer<std::uint8_t> out({size});
  qarith::quantize_gguf(type_of(form), buffer<float>(w, memory).view(), out.view(), ctx);
  f.codes.assign(out.view().data(), out.view().data() + size);
  return f;
}

// The squared error as a share of the weights' squares.
double relative_error(const file_form& form, const floats& w) {
  const floats back = oracle::dequantize(oracle::read(quantize(form, w)));
  double error = 0, total = 0;
  for (std::size_t i = 0; i < w.values.size(); ++i) {
    error += std::pow(double{back.values[i]} - double{w.values[i]}, 2);
    total += std::pow(double{w.values[i]}, 2);
  }
  return error == 0 ? 0 : error / total;
}

TEST_CASE("quantize_gguf: has each type's expected error on Gaussian weights") {
  // Those for blocks of 256 are below the errors of ggml's own quantizer.
  constexpr double limits[] = {7.7e-3, 6.4e-3, 1.9e-3, 1.5e-3, 3.1e-5, 4.9e-3, 1.25e-3, 3.0e-4};
  generator random(170);
  for (const float size : {0.02f, 300.0f}) {
    const floats w = bell(random, {512, 30}, size);
    std::size_t i = 0;
    for (const file_form& form : gguf_forms()) {
      INFO(form.name());
      CHECK(relative_error(form, w) < limits[i++]);
    }
  }
}

TEST_CASE("quantize_gguf: keeps zeros, constants, one-sided weights and lone outliers") {
  generator random(171);
  for (const file_form& form : gguf_forms()) {
    INFO(form.name());
    floats w{{256, 1}, std::vector<float>(256)};
    CHECK(relative_error(form, w) == 0);
    for (const float value : {-3.3f, 0.7f}) {
      w.values.assign(256, 0);
      w.values[77] = value;
      CHECK(relative_error(form, w) < 1e-5);
      w.values.assign(256, value);
      CHECK(relative_error(form, w) < 1e-5);
      w = bell(random, {256, 1}, 0.01f);
      for (float& each : w.values) each += value;
      CHECK(relative_error(form, w) < 2e-3);
    }
    for (const float size : {1e-6f, 1e-12f, 1e-40f})
      CHECK(relative_error(form, bell(random, {256, 1}, size)) <= 1);
  }
}

TEST_CASE("quantize_gguf: gives the same bytes for any strides, back end and threads") {
  generator random(172);
  const floats w = bell(random, {768, 37}, 0.1f);
  for (const file_form& form : gguf_forms()) {
    INFO(form.name());
    const weight_file expected = quantize(form, w);
    for (const layout memory : all_layouts)
      REQUIRE((quantize(form, w, memory).codes == expected.codes));
    REQUIRE(on_threads(3, [&] {
              on_every_backend([&](const qarith::context& ctx) {
                REQUIRE((quantize(form, w, layout::dense, ctx).codes == expected.codes));
              });
            }) == 3);
    buffer<float> back(w.shape);
    qarith::dequantize_linear(qarith::quantize_weights(type_of(form), view(w.values, w.shape)),
                              back.view());
    back.consume(oracle::dequantize(oracle::read(expected)));
    CHECK(quantize(form, {{0, 3}, {}}).codes.empty());
    CHECK(qarith::quantize_weights(type_of(form), view(w.values.data(), {256, 0})).rows() == 256);
  }
}

TEST_CASE("quantize_gguf: refuses what a half cannot scale, and leaves the bytes alone") {
  for (const file_form& form : gguf_forms()) {
    const gguf_type type = type_of(form);
    std::vector<float> w(std::size_t{512} * 6);
    buffer<std::uint8_t> out({qarith::gguf_bytes(type, {512, 6})});
    const auto refuses = [&](float value, const char* phrase) {
      w[260 * 6 + 5] = value;
      require_error({"quantize_gguf", phrase},
                    [&] { qarith::quantize_gguf(type, view(w, {512, 6}), out.view()); });
      require_error({"quantize_weights", phrase},
                    [&] { qarith::quantize_weights(type, view(w, {512, 6})); });
    };
    refuses(std::numeric_limits<float>::quiet_NaN(), "weight [260, 5] is NaN");
    refuses(-std::numeric_limits<float>::infinity(), "weight [260, 5] is infinite");
    refuses(5e8f, "overflows a half");
    refuses(-3e38f, form.group_size == 32 ? "block 8 of output 5" : "block 1 of output 5");
    require_error({"not [K, N]"}, [&] { qarith::quantize_gguf(type, w, out.view()); });
    require_error({"K is 6"}, [&] { qarith::quantize_gguf(type, view(w, {6, 512}), out.view()); });
    require_error({"bytes, not"},
                  [&] { qarith::quantize_gguf(type, view(w.data(), {256, 6}), out.view()); });
    CHECK(out.is_untouched());
  }
}

}  // namespace
}  // namespace test
