// oneDNN's matmul, reorder, convolution and pooling primitives. Its threads are OpenMP's.
#include <fmt/core.h>

#include <array>
#include <cstring>
#include <dnnl.hpp>
#include <stdexcept>
#include <unordered_map>

#include "harness/options.hpp"
#include "peers/peers.hpp"

namespace bench::onednn {
namespace {

using dnnl::memory;
using arguments = std::unordered_map<int, memory>;

const dnnl::engine& engine() {
  static const dnnl::engine cpu = [] {
    if (options().isa == "avx2") dnnl::set_max_cpu_isa(dnnl::cpu_isa::avx2);
    return dnnl::engine(dnnl::engine::kind::cpu, 0);
  }();
  return cpu;
}

void execute(const dnnl::primitive& primitive, const arguments& args) {
  static dnnl::stream stream(engine());
  primitive.execute(stream, args);
  stream.wait();
}

memory::desc describe(const tensor& t) {
  using enum memory::data_type;
  // oneDNN has no scalars.
  const auto dims =
      t.dims().empty() ? memory::dims{1} : memory::dims(t.dims().begin(), t.dims().end());
  memory::dims strides(dims.size(), 1);
  for (std::size_t d = dims.size() - 1; d > 0; --d) strides[d - 1] = strides[d] * dims[d];
  return {dims, std::array{u8, s8, s32, f32}[static_cast<std::size_t>(t.type())], strides};
}

// The caller keeps the tensor alive.
memory borrow(const tensor& t) { return {describe(t), engine(), t.data()}; }

memory copy(const tensor& t, const memory::desc& layout) {
  memory owned(layout, engine());
  std::memcpy(owned.get_data_handle(), t.data(), t.size_bytes());
  return owned;
}

memory copy(const tensor& t) { return copy(t, describe(t)); }

memory reordered(const memory& from, const memory::desc& layout) {
  memory to(layout, engine());
  execute(dnnl::reorder(from, to), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
  return to;
}

// A primitive's attributes, and the run-time arguments that go with them.
struct parameters {
  dnnl::primitive_attr attributes;
  arguments args;

  void set_zero_point(int argument, int zero_point) {
    if (zero_point == 0) return;  // spares oneDNN the correction
    attributes.set_zero_points_mask(argument, 0);
    args[DNNL_ARG_ATTR_ZERO_POINTS | argument] = copy(filled(dtype::s32, {}, zero_point));
  }
};

memory::desc weights_layout(const product& p) {
  memory::desc plain = describe(p.b.codes);
  if (p.form == b_form::plain) return plain;
  return {plain.get_dims(), plain.get_data_type(),
          p.form == b_form::packed ? memory::format_tag::any : memory::format_tag::ba};
}

struct matmul_plan : parameters {
  tensor output;
  dnnl::matmul::primitive_desc descriptor;

  explicit matmul_plan(const product& p) : output(p.make_output()) {
    set_zero_point(DNNL_ARG_SRC, p.a.zero_point);
    set_zero_point(DNNL_ARG_WEIGHTS, p.b.zero_point);
    descriptor = {engine(), describe(p.a.codes), weights_layout(p), describe(output), attributes};
  }
};

void add_matmul(contenders& peers, const product& p) {
  matmul_plan plan(p);
  // The reference implementation would take minutes.
  if (std::string_view(plan.descriptor.impl_info_str()).starts_with("ref")) return;
  plan.args[DNNL_ARG_SRC] = borrow(p.a.codes);
  plan.args[DNNL_ARG_WEIGHTS] = reordered(borrow(p.b.codes), plan.descriptor.weights_desc());
  plan.args[DNNL_ARG_DST] = borrow(plan.output);
  peers.push_back(writing_to(plan.output, "oneDNN " + signs(p),
                             [matmul = dnnl::matmul(plan.descriptor), args = plan.args,
                              keep_alive = p.a.codes] { execute(matmul, args); }));
}

memory::dim dim(std::size_t n) { return static_cast<memory::dim>(n); }
memory::dims twice(std::size_t n) { return {dim(n), dim(n)}; }

memory::desc describe(const image_type& image, memory::data_type type = memory::data_type::u8) {
  return {{1, dim(image.channels()), dim(image.side()), dim(image.side())},
          type,
          memory::format_tag::nhwc};
}

memory borrow(const tensor& t, const memory::desc& layout) { return {layout, engine(), t.data()}; }

struct bound_primitive {
  dnnl::primitive primitive;
  arguments args;
};

// A convolution or a dense layer whose output has the given encoding. All the scales are folded
// into those of the weights, which leaves oneDNN the least to do.
bound_primitive bind_conv(const step& s, const memory& x, const memory& y, const encoding& e,
                          const dnnl::post_ops& after = {}) {
  const tensor scales(dtype::f32, s.scales.dims()), bias(dtype::f32, s.scales.dims());
  for (std::size_t m = 0; m < scales.size(); ++m) {
    const float scale = s.x[0].e.scale * s.scales.as<float>()[m] / e.scale;
    scales.as<float>()[m] = scale;
    bias.as<float>()[m] = scale * static_cast<float>(s.bias.as<std::int32_t>()[m]);
  }
  parameters p;
  p.set_zero_point(DNNL_ARG_SRC, s.x[0].e.zero_point);
  p.set_zero_point(DNNL_ARG_DST, e.zero_point);
  p.attributes.set_scales_mask(DNNL_ARG_WEIGHTS, s.group > 1 ? 3 : 1);
  p.attributes.set_post_ops(after);
  memory::dims dims{dim(s.y.channels() / s.group), dim(s.x[0].channels() / s.group), dim(s.kernel),
                    dim(s.kernel)};
  if (s.group > 1) dims.insert(dims.begin(), dim(s.group));
  const auto weights = [&](memory::format_tag tag) {
    return memory::desc(dims, memory::data_type::s8, tag);
  };
  const dnnl::convolution_forward::primitive_desc descriptor(
      engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
      x.get_desc(), weights(memory::format_tag::any), describe(bias), y.get_desc(), twice(s.stride),
      twice(s.pad), twice(s.pad), p.attributes);
  const auto plain = weights(s.group > 1 ? memory::format_tag::goihw : memory::format_tag::oihw);
  p.args[DNNL_ARG_SRC] = x;
  p.args[DNNL_ARG_WEIGHTS] = reordered(borrow(s.weights, plain), descriptor.weights_desc());
  p.args[DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS] = copy(scales);
  p.args[DNNL_ARG_BIAS] = copy(bias);
  p.args[DNNL_ARG_DST] = y;
  return {dnnl::convolution_forward(descriptor), p.args};
}

bound_primitive bind_pool(const step& s, const memory& x, const memory& y) {
  dnnl::primitive_attr attributes;
  if (s.kind != op::max_pool) {
    const float ratio = s.x[0].e.scale / s.y.e.scale;
    dnnl::post_ops rescale;
    rescale.append_eltwise(
        dnnl::algorithm::eltwise_linear, ratio,
        static_cast<float>(s.y.e.zero_point) - ratio * static_cast<float>(s.x[0].e.zero_point));
    attributes.set_post_ops(rescale);
  }
  const dnnl::pooling_forward::primitive_desc descriptor(
      engine(), dnnl::prop_kind::forward_inference,
      s.kind == op::max_pool ? dnnl::algorithm::pooling_max
                             : dnnl::algorithm::pooling_avg_exclude_padding,
      x.get_desc(), y.get_desc(), twice(s.stride), twice(s.kernel), twice(0), twice(s.pad),
      twice(s.pad), attributes);
  return {dnnl::pooling_forward(descriptor), {{DNNL_ARG_SRC, x}, {DNNL_ARG_DST, y}}};
}

bound_primitive bind_quantize(const tensor& image, const memory& codes, const encoding& e) {
  parameters p;
  p.set_zero_point(DNNL_ARG_TO, e.zero_point);
  p.attributes.set_scales_mask(DNNL_ARG_TO, 0);
  p.args[DNNL_ARG_ATTR_SCALES | DNNL_ARG_TO] = copy(filled(dtype::f32, {}, e.scale));
  p.args[DNNL_ARG_FROM] = copy(image);
  p.args[DNNL_ARG_TO] = codes;
  return {dnnl::reorder(p.args[DNNL_ARG_FROM], codes, p.attributes), p.args};
}

}  // namespace

std::string version() {
  const dnnl::version_t& v = *dnnl::version();
  return fmt::format("{}.{}.{}", v.major, v.minor, v.patch);
}

// Its fast paths all take signed weights.
void add_product(contenders& peers, const product& p) {
  add_matmul(peers, shifted(p, dtype::u8, dtype::s8));
  if (p.a.codes.type() == dtype::s8) add_matmul(peers, shifted(p, dtype::s8, dtype::s8));
}

void add_packing(contenders& peers, const product& p) {
  const product same = shifted({p.a, p.b}, dtype::u8, dtype::s8);
  const memory::desc packed = matmul_plan(same).descriptor.weights_desc();
  const product given{same.a, same.b, p.form};
  const memory from = copy(given.stored_b(), weights_layout(given));
  // Where its matmul reads plain weights, oneDNN has no packing to compare.
  if (packed == describe(same.b.codes)) return;
  const dnnl::reorder reorder({engine(), from.get_desc(), engine(), packed});
  peers.push_back({"oneDNN", [=] {
                     execute(reorder, {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, {packed, engine()}}});
                   }});
}

void add_conversion(contenders& peers, const conversion& c) {
  const tensor output = c.make_output();
  const int codes = c.quantizes() ? DNNL_ARG_TO : DNNL_ARG_FROM;
  parameters p;
  p.set_zero_point(codes, c.zero_point);
  p.attributes.set_scales_mask(codes, c.axis ? 1 << *c.axis : 0);
  p.args[DNNL_ARG_ATTR_SCALES | codes] = copy(c.scales);
  p.args[DNNL_ARG_FROM] = borrow(c.input);
  p.args[DNNL_ARG_TO] = borrow(output);
  const dnnl::reorder reorder(p.args[DNNL_ARG_FROM], p.args[DNNL_ARG_TO], p.attributes);
  peers.push_back(writing_to(output, "oneDNN", [reorder, args = p.args, keep_alive = c.input] {
    execute(reorder, args);
  }));
}

void add_conv(contenders& peers, const step& s, const tensor& x) {
  const tensor y = s.make_output();
  const bound_primitive conv =
      bind_conv(s, borrow(x, describe(s.x[0])), borrow(y, describe(s.y)), s.y.e);
  peers.push_back(
      writing_to(y, "oneDNN u8s8", [conv, keep_alive = x] { execute(conv.primitive, conv.args); }));
}

// A convolution adds to its residual in place, with no rounding in between, and the logits are
// never codes. That is oneDNN's fastest form, though not the same arithmetic.
void add_network(contenders& peers, const network& net) {
  const tensor logits = net.make_logits();
  const image_type& first = net.steps.front().x[0];
  std::vector<memory> sources{{describe(first), engine()}};
  std::vector<bound_primitive> calls{bind_quantize(net.image, sources[0], first.e)};
  for (std::size_t i = 0; i < net.steps.size(); ++i) {
    const step& s = net.steps[i];
    const memory x = sources[s.sources[0]];
    if (net.precedes_add(i)) {
      const step& add = net.steps[i + 1];
      const std::size_t side = net.residual_of(i);
      const memory y = sources[add.sources[side]];
      dnnl::post_ops sum;
      sum.append_sum(add.x[side].e.scale / add.y.e.scale, add.x[side].e.zero_point);
      calls.push_back(bind_conv(s, x, y, add.y.e, sum));
      sources.insert(sources.end(), 2, y);
    } else if (s.kind == op::add) {
      if (!net.precedes_add(i - 1)) throw std::runtime_error("no convolution precedes " + s.name);
    } else if (s.kind == op::dense) {
      calls.push_back(bind_conv(s, x, borrow(logits, describe(s.y, memory::data_type::f32)), {}));
    } else {
      const memory& y = sources.emplace_back(describe(s.y), engine());
      calls.push_back(s.kind == op::conv ? bind_conv(s, x, y, s.y.e) : bind_pool(s, x, y));
    }
  }
  peers.push_back(writing_to(logits, "oneDNN u8s8", [calls] {
    for (const bound_primitive& call : calls) execute(call.primitive, call.args);
  }));
}

}  // namespace bench::onednn
