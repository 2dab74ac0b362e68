// Add, multiply, pooling, tables, changes of encoding and residuals, against the oracle.
#include "oracle/between_layers.hpp"

#include "support/allocation_count.hpp"
#include "support/backends.hpp"
#include "support/checked_conv.hpp"
#include "support/errors.hpp"
#include "support/random.hpp"
#include "support/typed_operands.hpp"

namespace test {
namespace {

using qarith::quantized;
using qarith::view;
using bytes = std::vector<std::uint8_t>;
using byte_encoding = qarith::encoding<std::uint8_t>;

constexpr std::array image_layouts{layout::dense,  layout::after_guard,   layout::padded_rows,
                                   layout::spaced, layout::channels_last, layout::some_channels};

// Calls body with quantized(codes, encoding) of a run-time type, and the buffer behind it.
template <class Body>
void with_any(const coded& x, Body body) {
  with_byte_type(x.type, [&]<class Code>(Code) {
    buffer<Code> codes(x.codes, x.memory);
    const std::function<void(const integers&)> consume = [&](const integers& expected) {
      codes.consume(expected);
    };
    body(quantized(qarith::any_view(codes.view()),
                   qarith::any_encoding(axis_encoding_of<Code>(x.encoding))),
         consume);
  });
}

// Requires `y.codes` of call(output, context) on every back end.
template <class Call>
void require_codes(const coded& y, Call call) {
  with_any({y.type, {y.codes.shape, {}}, y.encoding, y.memory},
           [&](const auto& out, const auto& consume) {
             on_every_backend([&](const qarith::context& context) {
               call(out, context);
               consume(y.codes);
             });
           });
}

floats reals_of(const coded& x) { return oracle::dequantize(x.codes, x.encoding); }

void check_arithmetic(const coded& a, const coded& b, coded y, bool multiplies,
                      const oracle::output_rule& rule = {}) {
  CAPTURE(multiplies, a.codes.shape, b.codes.shape, a.encoding.scales, b.encoding.scales,
          y.encoding.scales, a.memory, b.memory, y.memory);
  y.codes = oracle::quantize(oracle::combine(reals_of(a), reals_of(b), multiplies, rule),
                             y.encoding, y.type);
  const qarith::elementwise_options options{qarith::clip(rule.low, rule.high)};
  with_any(a, [&](const auto& left, const auto&) {
    with_any(b, [&](const auto& right, const auto&) {
      require_codes(y, [&](const auto& out, const qarith::context& context) {
        multiplies ? qarith::qlinear_mul(left, right, out, options, context)
                   : qarith::qlinear_add(left, right, out, options, context);
      });
    });
  });
}

coded random_image(generator& random, const dimensions& shape, float scale) {
  const code_type type = random.pick(byte_types);
  return {type, random.codes(type, shape),
          scale == 0 ? random.encoding(type) : random.moderate_encoding(type, scale),
          shape.size() < 3 ? layout::dense : random.pick(image_layouts)};
}

TEST_CASE("between layers: the contract's worked values") {
  bytes y(3);
  qarith::qlinear_add(quantized(bytes{1, 3, 5}, byte_encoding(0.5f)),
                      quantized(bytes{0}, byte_encoding()), quantized(y, byte_encoding(1, 7)));
  CHECK(y == bytes{7, 9, 9});
  const byte_encoding e(1, 100);
  qarith::average_pool(quantized(view(bytes{130, 160, 190, 220}, {1, 1, 4}), e), quantized(y, e),
                       {.kernel_shape = {3},
                        .strides = {2},
                        .pads = {1, 1},
                        .ceil_mode = true,
                        .count_include_pad = true});
  CHECK(y == bytes{130, 190, 160});
}

TEST_CASE("between layers: add and multiply are right for every pair of codes") {
  generator random(1);
  const std::array<float, 3> scales[] = {{0.5f, 0.25f, 1},
                                         {0.0625f, 0.125f, 1},
                                         {0.021f, 0.037f, 0.043f},
                                         {0.1f, -0.3f, 0.2f},
                                         {5.9f, -5.9f, 0.1f},
                                         {0.7f, 0.69f, -1},
                                         {3e-41f, 7e-42f, 4e-41f},
                                         {3e36f, -2e36f, 1e37f},
                                         {1e-20f, 1e-20f, 1e-38f},
                                         {0, 1, 3},
                                         {0.976f, 0.977f, 1},
                                         {7.81f, -7.8f, 1},
                                         {-0.0031f, 0.97f, 1},
                                         {1, 1, 1e-9f},
                                         {1, 1, 1e-3f}};
  for (const auto& s : scales) {
    coded t[3];
    for (std::size_t i = 0; i < 3; ++i) {
      t[i] = random_image(random, i == 0 ? dimensions{256, 1} : dimensions{256}, 1);
      std::iota(t[i].codes.values.begin(), t[i].codes.values.end(), t[i].type.min);
      t[i].encoding.scales = {s[i]};
    }
    for (const bool multiplies : {false, true}) check_arithmetic(t[0], t[1], t[2], multiplies);
  }
}

TEST_CASE("between layers: add and multiply broadcast, in any layout and encoding") {
  generator random(2);
  for (int trial = 0; trial < 300; ++trial) {
    const dimensions shape{random.size(1, 2), random.size(1, 80), random.size(1, 4),
                           random.size(1, 9)};
    dimensions part = shape;
    for (std::size_t& dim : part) dim = random.size(0, 2) == 0 ? 1 : dim;
    if (trial % 7 == 0) part.erase(part.begin(), part.begin() + random.integer(1, 4));
    const float scale = trial % 5 == 0 ? 0 : 0.05f;
    coded a = random_image(random, shape, scale);
    coded b = random_image(random, part, scale);
    coded y = random_image(random, shape, scale * 2);
    if (trial % 11 == 0) a.encoding = random.moderate_encoding(a.type, 0.05f, shape[1], 1);
    if (trial % 13 == 0) y.encoding = random.moderate_encoding(y.type, 0.1f, shape[3], 3);
    if (trial % 2 == 0) std::swap(a, b);
    check_arithmetic(a, b, y, random.size(0, 1) == 0,
                     trial % 3 == 0 ? oracle::output_rule{{}, {}, 0, 6} : oracle::output_rule{});
  }
}

void check_pool(const coded& x, coded y, const oracle::pooling& g, bool averages) {
  CAPTURE(averages, x.codes.shape, g.kernel, g.strides, g.pads, g.dilations, x.memory, y.memory);
  y.codes = oracle::pool(x.codes, x.encoding, g, averages, y.encoding, y.type);
  const qarith::pool_geometry given{g.kernel,    g.strides,          g.pads, g.dilations, {},
                                    g.ceil_mode, g.count_include_pad};
  REQUIRE(qarith::pool_output_shape(x.codes.shape, given) == qarith::shape(y.codes.shape));
  const bool global = g.kernel == dimensions(x.codes.shape.begin() + 2, x.codes.shape.end()) &&
                      g.pads == dimensions(g.pads.size());
  with_any(x, [&](const auto& in, const auto&) {
    require_codes(y, [&](const auto& out, const qarith::context& context) {
      if (global)
        return averages ? qarith::global_average_pool(in, out, context)
                        : qarith::global_max_pool(in, out, context);
      averages ? qarith::average_pool(in, out, given, context)
               : qarith::max_pool(in, out, given, context);
    });
  });
}

TEST_CASE("between layers: pools are right on seeded geometries") {
  generator random(3);
  for (std::size_t trial = 0; trial < 200; ++trial) {
    const std::size_t rank = 1 + trial % 3;
    const bool averages = trial % 2 == 0;
    dimensions shape{random.size(1, 2), random.size(1, rank == 3 ? 20 : 140)};
    oracle::pooling g{{}, {}, dimensions(2 * rank), {}, trial % 4 < 2, trial % 8 == 0};
    for (std::size_t i = 0; i < rank; ++i) {
      g.kernel.push_back(random.size(1, 3));
      g.strides.push_back(random.size(1, 3));
      g.dilations.push_back(random.size(1, 2));
      for (const std::size_t end : {i, rank + i})
        g.pads[end] = random.size(0, g.kernel[i] - (g.count_include_pad ? 0 : 1));
      shape.push_back((g.kernel[i] - 1) * g.dilations[i] + random.size(1, 5));
    }
    const coded x = random_image(random, shape, trial % 5 == 0 ? 0 : 0.1f);
    check_pool(x, trial % 7 == 0 ? x : random_image(random, {1, 1, 1}, 0.1f), g, averages);
  }
}

TEST_CASE("between layers: with ceil_mode no window starts in the end padding") {
  generator random(4);
  for (const std::size_t pad : dimensions{1, 2, 3, 6}) {
    const oracle::pooling g{{2}, {2}, {0, pad}, {1}, true};
    CHECK(qarith::pool_output_shape({1, 1, 4}, {g.kernel, g.strides, g.pads, {}, {}, true}) ==
          qarith::shape{1, 1, 2});
    const coded x = random_image(random, {1, 3, 4}, 0.1f);
    check_pool(x, x, g, pad % 2 == 0);
  }
}

TEST_CASE("between layers: tables and changes of encoding are right for every code") {
  generator random(4);
  for (int trial = 0; trial < 40; ++trial) {
    const dimensions shape{2, random.size(1, 70), 131};
    const coded x = random_image(random, shape, trial % 2 == 0 ? 0 : 0.1f);
    coded y = random_image(random, shape, trial % 4 == 0 ? 0 : 0.2f);
    with_any(x, [&](const auto& in, const auto&) {
      y.codes =
          oracle::quantize(oracle::combine(reals_of(x), reals_of(x), true), y.encoding, y.type);
      require_codes(y, [&](const auto& out, const qarith::context& context) {
        const qarith::lookup_table square(in.encoding, out.encoding, [](float v) { return v * v; });
        trial % 3 == 0 ? square(in, out, context) : square(in.codes, out.codes, context);
      });
      if (trial % 5 == 0) y.encoding = random.encoding(y.type, shape[1], 1);
      y.codes = oracle::quantize(reals_of(x), y.encoding, y.type);
      require_codes(y, [&](const auto& out, const qarith::context& context) {
        qarith::requantize(in, out, context);
      });
    });
  }
}

TEST_CASE("between layers: codes may have 4 or 16 bits") {
  const std::vector<std::int16_t> a{-1000, 300, 700, 32767};
  bytes y(2);
  const auto nibbles =
      quantized(qarith::view_as<qarith::uint4>(y, {4}), qarith::encoding<qarith::uint4>(100, 1));
  qarith::requantize(quantized(a, qarith::encoding<std::int16_t>()), nibbles);
  CHECK(y == bytes{0x40, 0xF8});
  qarith::qlinear_add(nibbles, nibbles, nibbles);
  CHECK(y == bytes{0x70, 0xFF});
}

// `layer` has the bits of the separate steps with a residual, in place or not.
template <class Layer, class X>
void check_residual(generator& random, const Layer& layer, const X& x, const dimensions& shape) {
  const coded r = random_image(random, shape, 0.05f);
  coded y = random_image(random, shape, 0.07f);
  CAPTURE(shape, r.memory, y.memory);
  const oracle::output_rule relu{{}, {}, 0};
  const qarith::encoding<std::int8_t> middle(0.06f, 3);
  std::vector<std::int8_t> own(element_count(shape));
  layer(x, quantized(view(own, shape), middle));
  const floats first = oracle::dequantize({shape, {own.begin(), own.end()}}, {{0.06f}, {3}});
  const floats sum = oracle::combine(first, reals_of(r), false, relu);
  y.codes = oracle::quantize(sum, y.encoding, y.type);
  with_any(r, [&](const auto& skip, const auto& consume) {
    const auto added = qarith::residual(skip, middle, qarith::relu);
    require_codes(y, [&](const auto& out, const qarith::context& context) {
      layer(x, out, {.residual = added}, context);
    });
    layer(x, skip, {.residual = added});
    consume(oracle::quantize(sum, r.encoding, r.type));
  });
  floats reals{shape, std::vector<float>(own.size())};
  layer(x, view(reals.values, shape));
  reals = oracle::combine(reals, reals_of(r), false, relu);
  on_every_backend([&](const qarith::context& context) {
    buffer<float> skip(reals_of(r), r.memory);
    buffer<float> out(shape, y.memory);
    for (buffer<float>* to : {&out, &skip}) {
      layer(x, to->view(), {.residual = qarith::residual(skip.view(), qarith::relu)}, context);
      to->consume(reals);
    }
  });
}

void check_layers(generator& random, std::size_t c, std::size_t side) {
  const dimensions shape{2, c, side, side};
  const floats x = random.activations(shape);
  with_any(random_image(random, shape, 0.01f), [&](const auto& codes, const auto&) {
    for (const dimensions& w :
         {dimensions{c, c, 3, 3}, {c, 1, 3, 3}, {c, c, 1, 1}, {c, c / 2, 3, 3}}) {
      with_any(random_image(random, w, 0.002f), [&](const auto& filters, const auto&) {
        const qarith::conv layer(filters, {.pads = dimensions(4, w[2] / 2), .group = c / w[1]});
        check_residual(random, layer, codes, shape);
        if (w[2] == 1) check_residual(random, layer, view(x.values, shape), shape);
      });
    }
    const floats w = random.activations({side, c});
    const auto weights = view(w.values, w.shape);
    check_residual(random, qarith::linear(qarith::quantize_weights(weights)), codes,
                   {2, c, side, c});
    check_residual(random, qarith::linear(qarith::quantize_weights<qarith::int4>(weights)),
                   view(x.values, shape), {2, c, side, c});
  });
}

TEST_CASE("between layers: a residual has the bits of the separate steps") {
  generator random(5);
  for (int trial = 0; trial < 6; ++trial)
    check_layers(random, 2 * random.size(1, 40), random.size(1, 14));
  const floats w = random.activations({34'000, 5});
  const floats x = random.activations({3, 34'000});
  check_residual(random, qarith::linear(qarith::quantize_weights(view(w.values, w.shape))),
                 view(x.values, x.shape), {3, 5});
}

TEST_CASE("between layers: operands in three different orders cross the edges of tiles") {
  generator random(16);
  for (const dimensions& shape : {dimensions{1, 70, 17, 17}, {40, 3, 2, 5}}) {
    coded a = random_image(random, shape, 0.1f);
    coded b = a;
    coded y = a;
    b.codes = random.codes(b.type, shape);
    a.memory = layout::reversed;
    b.memory = layout::dense;
    y.memory = layout::some_channels;
    check_arithmetic(a, b, y, false);
  }
}

TEST_CASE("between layers: threads change no result") {
  generator random(6);
  const coded x = random_image(random, {1, 130, 91, 91}, 0.1f);
  const coded small = random_image(random, {1, 130, 47, 47}, 0.1f);
  const coded scale = random_image(random, {130, 1, 1}, 0.1f);
  CHECK(on_threads(3, [&] { check_arithmetic(small, scale, small, false); }) > 1);
  on_threads(3, [&] {
    for (const bool averages : {false, true}) {
      check_pool(x, scale, {{91, 91}, {1, 1}, {0, 0, 0, 0}, {1, 1}}, averages);
    }
    check_pool(x, scale, {{3, 3}, {3, 3}, {1, 1, 1, 1}, {1, 1}}, false);
    check_layers(random, 64, 20);
  });
}

TEST_CASE("between layers: bad input is refused, and repeated calls allocate nothing") {
  const byte_encoding e(0.5f, 3);
  bytes in(32, 9);
  bytes out(32, 77);
  const auto x = quantized(view(in, {1, 2, 4, 4}), e);
  const auto y = quantized(view(out, {1, 2, 4, 4}), e);
  const auto three = quantized(view(in.data(), {3}), e);
  const qarith::lookup_table table(e, e, [](float v) { return -v; });
  const qarith::conv layer(quantized(view(bytes(4, 1), {2, 2, 1, 1}), e));
  const std::vector<float> reals(32);
  require_error({"qlinear_add", "do not broadcast"}, [&] { qarith::qlinear_add(x, three, y); });
  require_error({"scale 0"}, [&] { qarith::qlinear_mul(x, x, quantized(out, byte_encoding(0))); });
  require_error({"overlaps b"}, [&] { qarith::qlinear_add(x, qarith::transposed(y), y); });
  require_error({"in order"}, [&] { qarith::qlinear_add(x, x, y, {qarith::clip(1, 0)}); });
  require_error({"the table's"}, [&] { table(x, quantized(out, byte_encoding())); });
  require_error({"empty"}, [&] { qarith::lookup_table()(in, out); });
  require_error({"larger than"}, [&] { qarith::max_pool(x, y, {.kernel_shape = {5, 5}}); });
  require_error({"only padding"}, [&] { qarith::max_pool(x, y, {{1, 2}, {1, 2}, {0, 2, 0, 2}}); });
  require_error({"only for averages"}, [&] {
    qarith::max_pool(x, y, {.kernel_shape = {1, 1}, .count_include_pad = true});
  });
  require_error({"residual has shape"}, [&] { layer(x, y, {qarith::residual(three, e)}); });
  require_error({"output codes take"}, [&] { layer(x, y, {qarith::residual(reals)}); });
  CHECK(out == bytes(32, 77));

  const auto by_channel =
      quantized(x.codes, qarith::per_axis<std::uint8_t>(1, std::vector{1.f, 2.f}));
  const auto calls = [&] {
    qarith::qlinear_add(x, y, y);
    qarith::qlinear_mul(by_channel, y, y);
    qarith::requantize(x, y);
    qarith::max_pool(x, y, {.kernel_shape = {3, 3}, .auto_pad = qarith::auto_pad::same_upper});
    table(x, y);
    layer(x, y, {.residual = qarith::residual(y, e)});
    return allocation_count();
  };
  const std::size_t before = calls();
  const std::size_t after = calls();
  CHECK(after == before);
}

}  // namespace
}  // namespace test
