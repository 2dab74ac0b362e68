// Operators on images, and a runner of whole networks.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <stdexcept>

#include "subject/adapt.hpp"
#include "subject/subject.hpp"

namespace bench::subject {
namespace {

using code = std::uint8_t;
using call = std::function<void()>;

qarith::encoding<code> adapt(const encoding& e) { return {e.scale, e.zero_point}; }

// The start of a buffer as an image.
auto image_in(const tensor& buffer, const image_type& type, layout order = layout::channels_last) {
  code* const codes = buffer.as<code>().data();
  const std::size_t side = type.side();
  return qarith::quantized(
      order == layout::channels_last
          ? qarith::channels_last(qarith::view(codes, {1, side, side, type.channels()}))
          : qarith::view(codes, {1, type.channels(), side, side}),
      adapt(type.e));
}

auto row_in(const tensor& buffer, const image_type& type) {
  return qarith::quantized(qarith::view(buffer.as<code>().data(), {1, type.size()}), adapt(type.e));
}

qarith::conv make_conv(const step& s) {
  return qarith::conv(
      qarith::quantized(view_of<const std::int8_t>(s.weights),
                        qarith::per_axis<std::int8_t>(0, s.scales.as<float>())),
      {.strides = {s.stride, s.stride}, .pads = {s.pad, s.pad, s.pad, s.pad}, .group = s.group},
      {.bias = s.bias.as<std::int32_t>()}, context());
}

qarith::linear make_linear(const step& s) {
  return qarith::linear(qarith::quantized(qarith::transposed(view_of<const std::int8_t>(s.weights)),
                                          qarith::per_axis<std::int8_t>(1, s.scales.as<float>())),
                        {.bias = s.bias.as<std::int32_t>()}, context());
}

// A step with no weights. The caller keeps the buffers alive.
call bind_between(const step& s, const operands& inputs, const tensor& output) {
  const auto x = image_in(inputs.front(), s.x.front());
  const auto other = image_in(inputs.back(), s.x.back());
  const auto y = image_in(output, s.y);
  const qarith::pool_geometry window{.kernel_shape = {s.kernel, s.kernel},
                                     .strides = {s.stride, s.stride},
                                     .pads = {s.pad, s.pad, s.pad, s.pad}};
  switch (s.kind) {
    case op::add:
      return [=] { qarith::qlinear_add(x, other, y, {}, context()); };
    case op::multiply:
      return [=] { qarith::qlinear_mul(x, other, y, {}, context()); };
    case op::max_pool:
      return [=] { qarith::max_pool(x, y, window, context()); };
    case op::average_pool:
      return [=] { qarith::average_pool(x, y, window, context()); };
    case op::global_average_pool:
      return [=] { qarith::global_average_pool(x, y, context()); };
    case op::sigmoid:
      return [table = qarith::lookup_table(adapt(s.x[0].e), adapt(s.y.e),
                                           [](float real) { return 1 / (1 + std::exp(-real)); }),
              from = view_of<const code>(inputs[0]),
              to = view_of<code>(output)] { table(from, to, context()); };
    default:
      throw std::logic_error(s.name + " has weights");
  }
}

// Whether the first of two ways to the same result takes less time.
bool is_faster(const call& first, const call& second) {
  using clock = std::chrono::steady_clock;
  std::array best{clock::duration::max(), clock::duration::max()};
  for (std::size_t turn = 0; turn < 12; ++turn) {
    const auto start = clock::now();
    (turn % 2 == 0 ? first : second)();
    best[turn % 2] = std::min(best[turn % 2], clock::now() - start);
  }
  return best[0] < best[1];
}

// Binds every call ahead, to a few buffers that the steps take in turn.
class runner {
 public:
  explicit runner(const network& net) : net_(net), logits_(net.make_logits()) {
    plan_buffers();
    for (std::size_t i = 0; i < net_.steps.size(); ++i) {
      if (i > 0 && net_.precedes_add(i - 1)) continue;
      calls_.push_back(bind(i));
      calls_.back()();  // later choices are then timed on real codes
    }
    calls_.emplace_back(
        [codes = row_in(buffers_.back(), net_.steps.back().y), reals = view_of<float>(logits_)] {
          qarith::dequantize_linear(codes, reals, context());
        });
  }

  void run() const {
    for (const call& each : calls_) each();
  }

  const tensor& logits() const { return logits_; }
  const network_plan& plan() const { return plan_; }

 private:
  void plan_buffers() {
    std::size_t size = net_.image.size();
    for (const step& s : net_.steps) size = std::max(size, s.y.size());
    buffers_.emplace_back(dtype::u8, shape{size});
    std::vector<tensor> spare;
    for (std::size_t i = 0; i < net_.steps.size(); ++i) {
      if (spare.empty()) spare.emplace_back(dtype::u8, shape{size});
      buffers_.push_back(spare.back());
      spare.pop_back();
      for (std::size_t source = 0; source <= i; ++source) {
        // A convolution that adds the residual reads its input while it writes the sum.
        const std::size_t reader = net_.last_reader(source);
        if (reader + (net_.precedes_add(reader) ? 1 : 0) == i) spare.push_back(buffers_[source]);
      }
    }
  }

  operands inputs_of(std::size_t i) const {
    operands inputs;
    for (const std::size_t source : net_.steps[i].sources) inputs.push_back(buffers_[source]);
    return inputs;
  }

  call bind(std::size_t i) {
    const step& s = net_.steps[i];
    const operands inputs = inputs_of(i);
    const tensor& output = buffers_[i + 1];
    if (s.kind == op::dense) {
      const qarith::linear layer = make_linear(s);
      plan_.packed_bytes += layer.size_bytes();
      return [layer, x = row_in(inputs[0], s.x[0]), y = row_in(output, s.y)] {
        layer(x, y, context());
      };
    }
    if (s.kind != op::conv) return bind_between(s, inputs, output);
    const qarith::conv layer = make_conv(s);
    call chosen = [layer, x = image_in(inputs[0], s.x[0]), y = image_in(output, s.y)] {
      layer(x, y, context());
    };
    if (i == 0) chosen = from_floats(layer);
    if (net_.precedes_add(i)) chosen = with_add(i, layer, chosen);
    chosen();  // a layer may pack more on its first image
    plan_.packed_bytes += layer.size_bytes();
    return chosen;
  }

  // The floats are channels first, and either call can change the layout.
  call from_floats(const qarith::conv& layer) const {
    const step& s = net_.steps.front();
    const auto through = [&](layout order) -> call {
      return [layer, reals = view_of<const float>(net_.image),
              x = image_in(buffers_[0], s.x[0], order), y = image_in(buffers_[1], s.y)] {
        qarith::quantize_linear(reals, x, context());
        layer(x, y, context());
      };
    };
    const call early = through(layout::channels_last);
    const call late = through(layout::channels_first);
    return is_faster(early, late) ? early : late;
  }

  call with_add(std::size_t i, const qarith::conv& layer, const call& convolve) {
    const step& s = net_.steps[i];
    const step& add = net_.steps[i + 1];
    const std::size_t side = net_.residual_of(i);
    const call fused = [layer, x = image_in(inputs_of(i)[0], s.x[0]), between = adapt(s.y.e),
                        r = image_in(inputs_of(i + 1)[side], add.x[side]),
                        y = image_in(buffers_[i + 2], add.y)] {
      layer(x, y, {.residual = qarith::residual(r, between)}, context());
    };
    const call separate = [convolve, sum = bind_between(add, inputs_of(i + 1), buffers_[i + 2])] {
      convolve();
      sum();
    };
    const bool fuses = is_faster(fused, separate);
    plan_.fused_adds += fuses ? 1 : 0;
    return fuses ? fused : separate;
  }

  network net_;
  tensor logits_;
  std::vector<tensor> buffers_;  // for each source
  std::vector<call> calls_;
  network_plan plan_;
};

}  // namespace

contender convolve(const step& s, const tensor& input, layout order) {
  const bool is_last = order == layout::channels_last;
  const tensor codes = is_last ? input : channels_first(input);
  const tensor output = is_last ? s.make_output() : channels_first(s.make_output());
  return writing_to(output, "qarith",
                    [codes, output, layer = make_conv(s), x = image_in(codes, s.x[0], order),
                     y = image_in(output, s.y, order)] { layer(x, y, context()); });
}

contender run_between(const step& s, const operands& x) {
  const tensor output = s.make_output();
  return writing_to(output, "qarith", [x, run = bind_between(s, x, output)] { run(); });
}

std::pair<contender, network_plan> run_network(const network& net) {
  const auto planned = std::make_shared<const runner>(net);
  return {writing_to(planned->logits(), "qarith", [planned] { planned->run(); }), planned->plan()};
}

}  // namespace bench::subject
