// An audit's report as text.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>

#include "../../audit_report.hpp"
#include "../core/fail.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// Strings, numbers and shapes to join. {value, digits} is a number with that many digits.
using text_parts = std::initializer_list<message::part>;

QARITH_IF_USED
std::string text_of(text_parts parts) {
  message m;
  for (const message::part& p : parts) m.append(p);
  return m.text();
}

QARITH_IF_USED
std::string text_of(const char* title, const tensor_summary& t) {
  std::string text =
      text_of({"  ", title, ": ", t.type == dtype::other ? "imported weights" : name(t.type), " ",
               t.dims.dims()});
  if (t.scales == 1)
    text += text_of({", scale ", t.least_scale, ", zero point ", t.least_zero_point});
  if (t.scales > 1) {
    text += text_of({", ", t.scales, " scales on axis ", t.axis});
    if (t.block_size != 0) text += text_of({" in blocks of ", t.block_size});
    text += text_of({" from ", t.least_scale, " to ", t.greatest_scale, ", zero points from ",
                     t.least_zero_point, " to ", t.greatest_zero_point});
  }
  return text + "\n";
}

// Nine digits tell any two floats apart, and 17 print any accumulator in full.
inline int digits_for(bool floats) { return floats ? 9 : 17; }

QARITH_IF_USED
std::string text_of(const bias_summary& bias) {
  const int digits = digits_for(bias.type == dtype::float32);
  return text_of({"  bias: ",
                  name(bias.type),
                  ", from ",
                  {bias.least, digits},
                  " to ",
                  {bias.greatest, digits},
                  "\n"});
}

QARITH_IF_USED
std::string text_of(const char* title, const difference& d, stage s) {
  const int digits = digits_for(s == stage::real_results);
  return text_of({"  ",
                  title,
                  " at ",
                  d.index.dims(),
                  ": observed ",
                  {d.observed, digits},
                  ", exact ",
                  {d.expected, digits},
                  "\n"});
}

QARITH_IF_USED
std::string text_of(const char* title, const error_summary& e) {
  if (e.worst_channels.empty()) return text_of({"  ", title, ": none\n"});
  std::string text = text_of({"  ",
                              title,
                              ": maximum ",
                              {e.maximum, 4},
                              ", RMS ",
                              {e.rms, 4},
                              ", SNR ",
                              {e.snr_db, 3},
                              " dB"});
  if (e.clipped > 0) text += text_of({", ", {100 * e.clipped, 3}, "% clipped"});
  text += "; worst channels";
  for (const channel_error& c : e.worst_channels)
    text += text_of({" ", c.channel, " (", {c.rms, 3}, ")"});
  return text + "\n";
}

QARITH_IF_USED
std::string text_of(const char* title, const finding& f) {
  return text_of({"  ", title, ": ", name(f.cause), " ("}) + f.detail +
         (f.within_bound ? ") fits every value within a rounding bound, not bit for bit\n"
                         : ") fits every value\n");
}

// What the observed values say of a cause, or why they say nothing.
QARITH_IF_USED
std::string diagnosis_text(const audit_report& r) {
  std::string text;
  if (r.constant) {
    text = text_of({"  the observed output is constant: every value is ",
                    {*r.constant, digits_for(r.stage == stage::real_results)},
                    r.ok() ? "\n" : ", so it cannot point to any mistake\n"});
  } else if (!r.ok() && r.saturated > r.compared / 2) {
    text = text_of({"  ", r.saturated, " of ", r.compared, " observed values are saturated\n"});
  }
  for (const finding& f : r.causes) text += text_of("possible cause", f);
  if (r.causes.size() > 1) text += "  with these encodings, those describe the same mistake\n";
  if (!r.candidates.empty())
    text += "  the data cannot tell which of these happened, if any; audit more varied values:\n";
  for (const finding& f : r.candidates) text += text_of("  candidate cause", f);
  if (!r.ok() && !r.constant && r.causes.empty() && r.candidates.empty())
    text += "  no known mistake fits every value\n";
  return text;
}

// The stages before any bias.
QARITH_IF_USED
std::string sums_text(const output_stages& s) {
  if (s.a_real && s.b_real) return text_of({"a ", *s.a_real, ", b ", *s.b_real});
  if (s.has_accumulator) {
    return text_of({"raw sum ", s.raw_sum, ", -za*sum(b) ", s.a_zero_term, ", -zb*sum(a) ",
                    s.b_zero_term, ", K*za*zb ", s.constant_term, " -> accumulator ",
                    s.accumulator});
  }
  constexpr std::size_t listed_blocks = 4;
  std::string text = s.blocks.empty() ? "the sum of its blocks" : "blocks ";
  for (std::size_t i = 0; i < least(s.blocks.size(), listed_blocks); ++i) {
    const block_stages& b = s.blocks[i];
    text += text_of({i == 0 ? "" : " + ", b.accumulator, " * ", b.a_scale, " * ", b.b_scale});
  }
  if (s.blocks.size() > listed_blocks)
    text += text_of({" + ", s.blocks.size() - listed_blocks, " more"});
  return text;
}

QARITH_IF_USED
std::string stages_text(const output_stages& s) {
  std::string text = text_of({"output ", s.index.dims(), ": "}) + sums_text(s);
  if (s.integer_bias) {
    text += text_of({" + bias ", *s.integer_bias, " = ", s.accumulator + *s.integer_bias});
  }
  if (s.float_bias) text += text_of({" -> scaled ", s.scaled_sum, " + bias ", *s.float_bias});
  text += text_of({" -> real result ", s.real_result});
  if (s.output_code) text += text_of({" -> code ", *s.output_code});
  return text;
}

QARITH_IF_USED
std::string report_text(const audit_report& r) {
  std::string text =
      r.ok() ? text_of({name(r.stage), ": all ", r.compared, " are exact\n"})
             : text_of({name(r.stage), ": ", r.differing, " of ", r.compared, " differ\n"});
  if (r.stage == stage::quantized_codes) {
    text += text_of("x", r.a);
  } else {
    text += text_of("a", r.a) + text_of("b", r.b);
    text += r.op ? text_of({"  operator: ", *r.op == binary_op::add ? "a + b\n" : "a * b\n"})
                 : text_of({"  summed dimension: K = ", r.summed_dimension, "\n"});
  }
  if (r.bias) text += text_of(*r.bias);
  text += text_of("observed", r.observed);
  if (r.first) text += text_of("first", *r.first, r.stage);
  if (r.worst) text += text_of("worst", *r.worst, r.stage);
  if (r.first_stages) text += "  " + stages_text(*r.first_stages) + "\n";
  text += diagnosis_text(r);
  text += text_of("arithmetic error", r.arithmetic_error);
  if (r.a_error) text += text_of("representation error of a", *r.a_error);
  if (r.b_error) text += text_of("representation error of b", *r.b_error);
  if (r.representation_error) text += text_of("representation error", *r.representation_error);
  return text;
}

}  // namespace qarith::detail::inline QARITH_BUILD
