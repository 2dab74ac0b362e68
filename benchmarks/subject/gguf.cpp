#include "subject/adapt.hpp"
#include "subject/subject.hpp"

namespace bench::subject {
namespace {

qarith::block_weights imported(const gguf_matrix& w) {
  return qarith::import_gguf(static_cast<qarith::gguf_type>(w.type),
                             w.bytes.as<const std::uint8_t>(), {w.k, w.n}, context());
}

}  // namespace

contender run_layer(const gguf_matrix& w, const tensor& input) {
  const tensor output(dtype::f32, {input.rows(), w.n});
  return writing_to(output, "qarith",
                    [input, layer = qarith::linear(imported(w)), x = view_of<const float>(input),
                     y = view_of<float>(output)] { layer(x, y, {}, context()); });
}

contender pack(const gguf_matrix& w) {
  const auto layer = std::make_shared<qarith::block_weights>();
  return {"qarith", [=] { *layer = imported(w); },
          [=] {
            tensor floats(dtype::f32, {w.n, w.k});
            qarith::dequantize_linear(*layer, qarith::transposed(view_of<float>(floats)),
                                      context());
            return floats;
          }};
}

std::size_t packed_bytes(const gguf_matrix& w) { return qarith::linear(imported(w)).size_bytes(); }

}  // namespace bench::subject
