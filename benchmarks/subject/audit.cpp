#include <fmt/core.h>

#include <chrono>

#include "subject/adapt.hpp"
#include "subject/subject.hpp"

namespace bench::subject {
namespace {

template <class Audit>
std::string timed_verdict(Audit run) {
  const auto start = std::chrono::steady_clock::now();
  const qarith::audit_report report = run();
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  std::string text =
      report.ok() ? "exact" : fmt::format("{} of {} differ", report.differing, report.compared);
  for (const qarith::finding& f : report.causes)
    text += fmt::format("; {} ({})", name(f.cause), f.detail);
  if (!report.ok() && report.causes.empty()) {
    text += report.candidates.empty() ? "; no known cause" : "; the data cannot tell the cause";
  }
  return text + fmt::format(" [audited in {:.2f} s]", took.count());
}

}  // namespace

std::string verdict(const product& p, const tensor& observed) {
  const auto encoded = []<class Code>(const operand& x, Code) {
    return qarith::quantized(view_of<const Code>(x.codes), qarith::encoding<Code>{1, x.zero_point});
  };
  const product form = shifted(p, dtype::u8, dtype::s8);
  return timed_verdict([&] {
    return audit(encoded(form.a, std::uint8_t{}), encoded(form.b, std::int8_t{}),
                 view_of<const std::int32_t>(observed));
  });
}

std::string verdict(const conversion& c, const tensor& observed) {
  const qarith::encoding<std::uint8_t> e{c.scales.as<float>().front(), c.zero_point};
  return timed_verdict([&] {
    return audit(view_of<const float>(c.input),
                 qarith::quantized(view_of<const std::uint8_t>(observed), e));
  });
}

}  // namespace bench::subject
