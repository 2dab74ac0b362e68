#include "subject/adapt.hpp"
#include "subject/subject.hpp"

namespace bench::subject {
namespace {

template <class Code>
contender convert_blocks_as(const blocked_conversion& c, bool quantizes) {
  const std::vector<int> zeros(c.scales.size(), (qarith::qmax<Code> + 1) / 2);
  const auto scales = c.scales.as<const float>();
  const auto e = c.block_size == 0
                     ? qarith::per_axis<Code>(0, scales, zeros)
                     : qarith::blocked<Code>(static_cast<int>(c.axis), c.block_size, scales, zeros);
  const tensor codes = quantizes ? tensor(c.codes.type(), c.codes.dims()) : c.codes;
  const tensor reals = quantizes ? c.reals : tensor(dtype::f32, c.reals.dims());
  return writing_to(quantizes ? codes : reals, "qarith",
                    [=, q = qarith::view_as<Code>(codes.data(), codes.dims()),
                     x = view_of<float>(reals), owners = std::pair(codes, reals)] {
                      quantizes ? qarith::quantize_linear(x, e, q, context())
                                : qarith::dequantize_linear(q, e, x, context());
                    });
}

}  // namespace

contender run_layer(const blocked_layer& p) {
  const tensor output = p.make_output();
  const qarith::linear layer(
      qarith::import_matmul_nbits({p.x.columns(), p.outputs(), p.block_size()},
                                  p.codes.as<std::uint8_t>(), p.scales.as<float>()),
      {}, context());
  return {"qarith",
          [p, layer, x = view_of<const float>(p.x), y = view_of<float>(output)] {
            layer(x, y, {}, context());
          },
          [output] { return sampled_rows(output); }};
}

contender convert(const blocked_conversion& c, bool quantizes) {
  return c.codes.type() == dtype::u4 ? convert_blocks_as<qarith::uint4>(c, quantizes)
                                     : convert_blocks_as<std::uint8_t>(c, quantizes);
}

}  // namespace bench::subject
