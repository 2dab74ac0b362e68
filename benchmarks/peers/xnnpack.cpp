// XNNPACK's fully connected and convert operators.
#include "peers/peers.hpp"
#include "peers/xnnpack_common.hpp"

namespace bench::xnnpack {
namespace {

using operator_handle = std::shared_ptr<xnn_operator>;

template <class Create, class... Args>
operator_handle create(Create function, Args... args) {
  check(xnn_initialize(nullptr));
  xnn_operator* made = nullptr;
  check(function(args..., &made));
  return {made, xnn_delete_operator};
}

// For an operator whose buffers are bound already.
std::function<void()> runner(const operator_handle& op, const tensor& input, const tensor& output) {
  return [op, input, output] { check(xnn_run_operator(op.get(), pool())); };
}

}  // namespace

std::string version() { return "of ExecuTorch 1.7"; }

// Its kernels for a scale in each column take only signed codes, which are shifted outside the
// clock.
void add_layer(contenders& peers, const layer_problem& p) {
  if (p.form != layer_form::codes) return;
  using code = std::int8_t;
  const operand a = shifted(p.a.values, dtype::s8);
  const tensor& w = p.b.values.codes;
  const tensor output(dtype::s8, p.make_output().dims());
  const operator_handle op = create(
      xnn_create_fully_connected_nc_qs8_qc8w, w.rows(), w.columns(), w.rows(), w.columns(),
      static_cast<code>(a.zero_point), p.a.scales.as<float>()[0], p.b.scales.as<float>().data(),
      w.as<code>().data(), nullptr, static_cast<code>(p.y_zero_point - 128), p.y_scale, code{-128},
      code{127}, xnn_weights_are_k_by_n, nullptr);
  check(xnn_reshape_fully_connected_nc_qs8_qc8w(op.get(), a.codes.rows(), pool()));
  check(xnn_setup_fully_connected_nc_qs8_qc8w(op.get(), a.codes.data(), output.data()));
  peers.push_back({"XNNPACK", runner(op, a.codes, output),
                   [output] { return shifted(operand{output, 0}, dtype::u8).codes; }});
}

void add_conversion(contenders& peers, const conversion& c) {
  if (c.axis || c.code_type != dtype::u8) return;
  const tensor output = c.make_output();
  const std::size_t n = c.input.columns();
  const xnn_encoding e{c.zero_point, c.scales.as<float>().front()};
  const operator_handle op = c.quantizes()
                                 ? create(xnn_create_unary_elementwise_nc, xnn_convert, xnn_float,
                                          xnn_uint8, nullptr, nullptr, nullptr, &e, 0U)
                                 : create(xnn_create_unary_elementwise_nc, xnn_convert, xnn_uint8,
                                          xnn_float, nullptr, nullptr, &e, nullptr, 0U);
  check(xnn_reshape_unary_elementwise_nc(op.get(), c.input.size() / n, n, n, n, pool()));
  check(xnn_setup_unary_elementwise_nc(op.get(), c.input.data(), output.data()));
  peers.push_back(writing_to(output, "XNNPACK", runner(op, c.input, output)));
}

}  // namespace bench::xnnpack
