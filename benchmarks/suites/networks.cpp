// Image classifiers: their convolutions, the operators between those, and the whole networks.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <set>

#include "harness/options.hpp"
#include "peers/peers.hpp"
#include "subject/subject.hpp"
#include "suites/suites.hpp"

namespace bench::suites {
namespace {

using subject::layout;

tensor result_of(const contender& c) {
  c.run();
  return c.result();
}

const std::vector<network>& all_networks() {
  static const std::vector<network> loaded = [] {
    std::vector<network> nets;
    nets.reserve(network_names.size());
    for (const char* name : network_names) nets.push_back(load_network(options().networks, name));
    return nets;
  }();
  return loaded;
}

// The codes that ONNX Runtime's exact path makes of the photograph, computed as far as needed.
tensor codes_of(const network& net, std::size_t source) {
  static std::map<std::string, std::vector<tensor>> by_network;
  std::vector<tensor>& known = by_network[net.name];
  if (known.empty()) known.push_back(quantized_image(net));
  while (known.size() <= source) {
    const step& s = net.steps[known.size() - 1];
    operands x;
    for (const std::size_t earlier : s.sources) x.push_back(known[earlier]);
    known.push_back(result_of(ort::run_step(s, x)));
  }
  return known[source];
}

operands inputs_of(const network& net, const step& s) {
  operands x;
  for (const std::size_t source : s.sources) x.push_back(codes_of(net, source));
  return x;
}

std::size_t differences(const tensor& a, const tensor& b) {
  std::size_t count = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    count += a.as<std::byte>()[i] != b.as<std::byte>()[i] ? 1 : 0;
  }
  return count;
}

// As "56x56x64", or "56x56x64_3x3s2_to_128" for a convolution.
std::string geometry(const step& s) {
  std::string text = fmt::format("{0}x{0}x{1}", s.x[0].side(), s.x[0].channels());
  if (s.kind == op::conv || s.kind == op::max_pool || s.kind == op::average_pool) {
    text += fmt::format("_{0}x{0}s{1}", s.kernel, s.stride);
  }
  if (s.kind != op::conv) return text;
  return text + (s.is_depthwise() ? "_dw" : fmt::format("_to_{}", s.y.channels()));
}

// Visits the first step of each geometry.
template <class Visit>
void for_each_distinct(op kind, Visit visit) {
  std::set<std::string> seen;
  for (const network& net : all_networks()) {
    for (const step& s : net.steps) {
      if (s.kind == kind && seen.insert(geometry(s)).second) visit(net, s);
    }
  }
}

const char* conv_group(const step& s) {
  if (s.is_depthwise()) return "depthwise";
  const bool is_wide_3x3 = s.kernel == 3 && s.stride == 1 && s.x[0].side() >= 14;
  return is_wide_3x3 ? "3x3 stride 1, images of 14 and up" : "other convolutions";
}

contenders conv_peers(const step& s, const tensor& x) {
  contenders peers{ort::run_step(s, {x}, dtype::u8), ort::run_step(s, {x}, dtype::s8)};
  onednn::add_conv(peers, s, x);
  return peers;
}

tensor noise(dtype type, const shape& dims) {
  tensor codes(type, dims);
  std::minstd_rand random(static_cast<unsigned>(codes.size()));
  for (std::uint8_t& code : codes.as<std::uint8_t>()) code = static_cast<std::uint8_t>(random());
  return codes;
}

// The peers that are wrong on full-range noise of this geometry. The scales are a power of two, so
// that only the sums are in question.
std::set<std::string> saturating_peers(step s) {
  const std::size_t window = s.weights.size() / s.y.channels();
  const double spread = std::round(std::log2(static_cast<double>(window)) / 2);
  s.weights = noise(dtype::s8, s.weights.dims());
  s.scales = filled(dtype::f32, s.scales.dims(), std::exp2(-8 - spread));
  s.bias = {dtype::s32, s.bias.dims()};
  s.x[0].e.scale = 1;
  s.y.e = {1, 128};
  const contenders peers = conv_peers(s, noise(dtype::u8, s.x[0].dims));
  const tensor exact = result_of(peers.front());
  std::set<std::string> names;
  for (const contender& peer : std::span(peers).subspan(1)) {
    if (result_of(peer) != exact) names.insert(peer.name);
  }
  return names;
}

race conv_race(const step& s, const tensor& x) {
  contenders peers = conv_peers(s, x);
  const std::set<std::string> saturating = saturating_peers(s);
  for (contender& peer : peers) peer.saturates = saturating.contains(peer.name);
  const tensor expected = result_of(ort::run_step(s, {x}));
  const tensor unwrapped = without_wrapping(s, x, expected);
  const std::size_t wrapped = differences(expected, unwrapped);
  return {.subject = subject::convolve(s, x, layout::channels_last),
          .peers = peers,
          .expected = expected,
          .work = 2 * static_cast<double>(s.multiplications()),
          .unit = "GOPS",
          .note = wrapped == 0 ? "" : fmt::format("ORT's sum wraps in {} codes", wrapped),
          .subject_expected = unwrapped};
}

race channels_first_race(const step& s, const tensor& x) {
  contender last = subject::convolve(s, x, layout::channels_last);
  last.name = "channels last";
  return {.subject = subject::convolve(s, x, layout::channels_first),
          .peers = {},
          .yardsticks = {last},
          .expected = channels_first(without_wrapping(s, x, result_of(ort::run_step(s, {x})))),
          .work = 2 * static_cast<double>(s.multiplications()),
          .unit = "GOPS",
          .time_share = 0.25};
}

case_list conv_cases(const char* suite, race (*make_race)(const step&, const tensor&),
                     bool (*wanted)(const step&) = nullptr) {
  case_list cases;
  for_each_distinct(op::conv, [&](const network& net, const step& s) {
    if (wanted != nullptr && !wanted(s)) return;
    cases.push_back({fmt::format("{}/{}.{}/{}", suite, net.name, s.name, geometry(s)),
                     conv_group(s),
                     [&net, &s, make_race] { return make_race(s, codes_of(net, s.sources[0])); }});
  });
  return cases;
}

race between_race(const step& s, const operands& x) {
  const tensor expected = result_of(ort::run_step(s, x));
  const contender ours = subject::run_between(s, x);
  const std::size_t differing = differences(result_of(ours), expected);
  return {.subject = ours,
          .peers = {ort::run_step(s, x)},
          .expected = expected,
          .work = static_cast<double>(x[0].size()),
          .unit = "Gelem/s",
          .note = differing == 0 ? "" : fmt::format("{} codes differ from ORT's", differing),
          .tolerance = s.kind == op::max_pool ? 0.0 : 1.0,  // ORT rounds in other places
          .time_share = 0.4};
}

// The networks lack some operators, so those take the place and the operands of one that they have.
step recast(step s, op kind) {
  if (kind == s.kind) return s;
  s.kind = kind;
  if (kind == op::multiply) s.y.e = {32 * s.x[0].e.scale * s.x[1].e.scale, 128};
  if (kind == op::sigmoid) {
    s.x.resize(1);
    s.sources.resize(1);
    s.y.e = {1.0f / 256, 0};
  }
  return s;
}

race network_race(const network& net) {
  contenders peers{ort::run_network(net, dtype::u8), ort::run_network(net, dtype::s8)};
  onednn::add_network(peers, net);
  const auto pointwise = std::ranges::find_if(
      net.steps, [](const step& s) { return s.kind == op::conv && s.kernel == 1; });
  const std::set<std::string> saturating = saturating_peers(*pointwise);
  for (contender& peer : peers) peer.saturates = saturating.contains(peer.name);

  const tensor expected = net.make_logits();
  std::ranges::copy(result_of(peers.front()).as<float>(), expected.as<float>().begin());
  std::size_t multiplications = 0, code_bytes = 0;
  for (const step& s : net.steps) {
    multiplications += s.multiplications();
    code_bytes += s.weights.size_bytes();
  }
  const auto [ours, plan] = subject::run_network(net);
  const double code_step = net.steps.back().y.e.scale;
  std::string note =
      fmt::format("packed {:.2f}x the codes' bytes; {} of {} adds fused; logits off by",
                  static_cast<double>(plan.packed_bytes) / static_cast<double>(code_bytes),
                  plan.fused_adds, std::ranges::count(net.steps, op::add, &step::kind));
  const auto codes_off = [&](const contender& c) {
    return largest_difference(result_of(c), expected) / code_step;
  };
  note += fmt::format(" {:.0f} codes", codes_off(ours));
  for (const contender& peer : std::span(peers).subspan(1)) {
    note += fmt::format(", {} {:.0f}", peer.name, codes_off(peer));
  }
  return {.subject = ours,
          .peers = peers,
          .expected = expected,
          .work = 2 * static_cast<double>(multiplications),
          .unit = "GOPS",
          .note = note,
          // A code that an addition rounds the other way moves others in every later layer.
          .tolerance = 5.5 * code_step};
}

}  // namespace

case_list convolutions() { return conv_cases("conv", conv_race); }

// The 1 x 1 layers of middling size. They are products whose input channels have means of their
// own.
case_list pointwise() {
  return conv_cases("pointwise", conv_race, [](const step& s) {
    const auto middling = [](std::size_t n) { return n >= 96 && n <= 576; };
    return s.kernel == 1 && middling(s.x[0].channels()) && middling(s.y.channels());
  });
}

case_list planar_convolutions() { return conv_cases("channels_first", channels_first_race); }

case_list between_layers() {
  using stand_in = std::pair<op, op>;
  case_list cases;
  for (const stand_in& kinds :
       {stand_in{op::add, op::add}, stand_in{op::multiply, op::add},
        stand_in{op::max_pool, op::max_pool}, stand_in{op::average_pool, op::max_pool},
        stand_in{op::global_average_pool, op::global_average_pool},
        stand_in{op::sigmoid, op::add}}) {
    for_each_distinct(kinds.second, [&](const network& net, const step& real) {
      const step s = recast(real, kinds.first);
      cases.push_back({fmt::format("between/{}/{}", name(s.kind), geometry(s)), name(s.kind),
                       [&net, s] { return between_race(s, inputs_of(net, s)); }});
    });
  }
  return cases;
}

case_list networks() {
  case_list cases;
  for (const network& net : all_networks()) {
    cases.push_back({"network/" + net.name, "networks", [&net] { return network_race(net); }});
  }
  return cases;
}

}  // namespace bench::suites
