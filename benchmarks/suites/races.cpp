#include "suites/races.hpp"

#include <fmt/core.h>

#include <set>

#include "data/synthetic.hpp"
#include "peers/peers.hpp"
#include "subject/subject.hpp"

namespace bench {

namespace {

contenders product_peers(const product& p) {
  contenders peers;
  ort::add_product(peers, p);
  onednn::add_product(peers, p);
  return peers;
}

// Floats that quantize to full-range uniform codes, with weights of the same distribution.
layer_problem make_full_range_layer(const product& noise) {
  const auto to_floats = [](const operand& from) {
    const operand u8 = shifted(from, dtype::u8);
    return reference_conversion({u8.codes, filled(dtype::f32, {}, 1), u8.zero_point});
  };
  const tensor bias(dtype::f32, {noise.b.codes.columns()});
  return make_layer_problem({to_floats(noise.a), to_floats(noise.b), bias}, layer_form::per_row);
}

// A kernel that clips its sums is not exact just because some data happens to stay clear of that.
contenders mark_saturating(contenders peers) {
  static const std::set<std::string> saturating = [] {
    const product noise = random_product({32, 256, 64}, distribution::uniform);
    std::set<std::string> names;
    for (const contender& peer : product_peers(noise)) {
      peer.run();
      if (peer.result && peer.result() != reference_product(noise)) names.insert(peer.name);
    }
    contenders dynamic_layers;
    xnnpack::add_dynamic_layer(dynamic_layers, make_full_range_layer(noise));
    for (const contender& peer : dynamic_layers) {
      peer.run();
      if (!peer.accepts(peer.result())) names.insert(peer.name);
    }
    return names;
  }();
  for (contender& peer : peers) peer.saturates = saturating.contains(peer.name);
  return peers;
}

}  // namespace

race layer_race(const layer_problem& p) {
  contenders peers;
  ort::add_layer(peers, p);
  xnnpack::add_layer(peers, p);
  xnnpack::add_dynamic_layer(peers, p);
  const product bare{p.a.values, p.b.values};
  contender matmul = subject::multiply(bare);
  matmul.name = "matmul_integer";
  layer_problem per_tensor = p;
  if (p.form == layer_form::per_row) per_tensor.form = layer_form::per_tensor;
  return {.subject = subject::run_layer(p),
          .peers = mark_saturating(peers),
          .yardsticks = {matmul},
          .expected = reference_layer(per_tensor),
          .work = 2 * static_cast<double>(bare.multiplications()),
          .unit = "GOPS",
          .subject_expected = p.form == layer_form::per_row ? reference_layer(p) : tensor{}};
}

race dynamic_race(const tensor& x, bool range_only) {
  contenders peers;
  if (!range_only) ort::add_dynamic_quantize(peers, x);
  const scaled_operand reference = quantize_activations(x);
  return {.subject = range_only ? subject::calibrate(x) : subject::dynamic_quantize(x),
          .peers = peers,
          .yardsticks = {memory_read(x)},
          .expected = reference.values.codes,
          .work = static_cast<double>(x.size()),
          .unit = "Gelem/s"};
}

race product_race(const product& p) {
  return {.subject = subject::multiply(p),
          .peers = mark_saturating(product_peers(p)),
          .expected = reference_product(p),
          .work = 2 * static_cast<double>(p.multiplications()),
          .unit = "GOPS"};
}

race packing_race(const product& p) {
  contenders peers;
  onednn::add_packing(peers, p);
  const auto bytes = static_cast<double>(p.b.codes.size_bytes());
  const auto packed_bytes = static_cast<double>(subject::packed_bytes(p));
  return {.subject = subject::pack(p),
          .peers = peers,
          .expected = reference_product(p),
          .work = bytes,
          .unit = "GB/s",
          .note = fmt::format("{:.3f}x the codes' bytes", packed_bytes / bytes)};
}

race conversion_race(const conversion& c) {
  contenders peers;
  ort::add_conversion(peers, c);
  onednn::add_conversion(peers, c);
  xnnpack::add_conversion(peers, c);
  return {.subject = subject::convert(c),
          .peers = peers,
          .expected = reference_conversion(c),
          .work = static_cast<double>(c.input.size()),
          .unit = "Gelem/s"};
}

}  // namespace bench
