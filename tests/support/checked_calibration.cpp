#include "oracle/weights.hpp"
#include "support/backends.hpp"
#include "support/buffer.hpp"
#include "support/checked.hpp"
#include "support/encodings.hpp"

namespace test {
namespace {

parameters row_groups(const dimensions& shape) {
  if (shape.size() < 2) return {{0}};
  return {
      std::vector<float>(element_count({shape.begin(), shape.end() - 1})), {}, -1, shape.back()};
}

qarith::grouping grouping_of(const parameters& groups) {
  if (groups.block_size != 0) return qarith::by_block(groups.axis, groups.block_size);
  return groups.scales.size() == 1 ? qarith::whole_tensor : qarith::by_axis(groups.axis);
}

}  // namespace

coded checked_dynamic_quantize(const floats& x, bool per_row, layouts memory) {
  CAPTURE(x.shape, per_row, memory.input, memory.output);
  const parameters encoding =
      oracle::dynamic_encoding(x, per_row ? row_groups(x.shape) : parameters{{0}});
  const integers codes = oracle::quantize(x, encoding, u8);
  const buffer<float> input(x, memory.input);
  buffer<std::uint8_t> output(x.shape, memory.output);
  on_every_backend([&](const qarith::context& context) {
    if (per_row) {
      const auto found = qarith::dynamic_quantize_rows(input.view(), output.view(), context);
      require_identical(found, encoding);
      output.consume(codes);
      qarith::quantize_linear(input.view(), found, output.view(), context);
    } else {
      require_identical(qarith::dynamic_quantize_linear(input.view(), output.view(), context),
                        encoding);
    }
    output.consume(codes);
  });
  return {u8, codes, encoding};
}

coded checked_calibration(const floats& x, bool symmetric, code_type type, code_type codes,
                          const parameters& groups, layout memory) {
  CAPTURE(x.shape, symmetric, type.min, codes.min, codes.max, groups.axis, groups.block_size,
          memory);
  const parameters encoding = symmetric ? oracle::symmetric_encoding(x, codes, groups)
                                        : oracle::asymmetric_encoding(x, codes, groups);
  const parameters weight_encoding = oracle::weight_encoding(x, type, codes, symmetric, groups);
  const integers weight_codes = oracle::quantize(x, weight_encoding, codes);
  const buffer<float> input(x, memory);
  const qarith::code_range range{static_cast<std::int32_t>(codes.min),
                                 static_cast<std::int32_t>(codes.max)};
  const auto how = symmetric ? qarith::scheme::symmetric : qarith::scheme::asymmetric;
  with_quantized_type(type, [&]<class Code>(Code) {
    on_every_backend([&](const qarith::context& context) {
      const auto check = [&](const auto& calibrate) {
        if (x.values.empty()) return;  // an error for calibration, but not for quantize_weights
        require_identical(calibrate(input.view(), grouping_of(groups), {range}, context), encoding);
        if (groups.scales.size() != 1) return;
        require_identical(calibrate(input.view(), {range}, context), encoding);
      };
      symmetric ? check(qarith::calibrate_symmetric<Code>)
                : check(qarith::calibrate_asymmetric<Code>);
      const auto weights =
          qarith::quantize_weights<Code>(input.view(), {grouping_of(groups), how, range}, context);
      require_identical(weights.encoding, weight_encoding);
      require_identical(contents(weights.codes), weight_codes);
    });
  });
  return {type, oracle::quantize(x, encoding, codes), encoding};
}

}  // namespace test
