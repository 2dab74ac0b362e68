// Looks for the cause of a product's wrong values, and makes the probes that this takes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "diagnosis.hpp"
#include "exact_product.hpp"
#include "output_mistakes.hpp"
#include "probes.hpp"
#include "sum_mistakes.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// Replays the accumulators' mistakes on random codes with the operands' shapes and encodings.
QARITH_IF_USED
void probe_sums(diagnosis& d, stage s, audited_codes a, audited_codes b,
                const conv_geometry* geometry) {
  probe_source random(0);
  // One small product can miss a mistake by luck, so it is repeated until many codes were tried.
  constexpr std::size_t enough_codes = 512;
  for (std::size_t tried = 0; tried < enough_codes;
       tried += most(a.elements.size() + b.elements.size(), 1)) {
    for (audited_codes* side : {&a, &b}) {
      for (double& code : side->elements)
        code = static_cast<double>(random.code(side->summary.type));
    }
    const exact_product probe(a, b, geometry, exact_output({}, {}, nullptr, dtype::int32));
    d.start_probes(probe.size());
    sum_mistakes<>(d, probe, s, probe.accumulators()).consider_all();
  }
}

// Replays the output's mistakes on made-up accumulators: for codes, those next to a boundary
// between two codes, and for floats, those of any size. `sums` are the product's own.
QARITH_IF_USED
void probe_outputs(diagnosis& d, const exact_product& x, stage s,
                   const std::vector<std::int64_t>& sums) {
  // Nearly all formulas disagree on sums too large for a float to hold exactly. The probes
  // include such sums only if this product has them, so that equivalent formulas are not told
  // apart by them.
  std::int64_t reach = 1 << 23;
  for (const std::int64_t sum : sums) reach = most(reach, most(sum, -sum));

  probe_source random(0);
  std::vector<std::int64_t> probes(most(rounding_probes, sums.size()));
  for (std::size_t i = 0; i < probes.size(); ++i) {
    if (s == stage::output_codes) {
      const output_place at = x.place(i % sums.size());
      const double real = random.code_steps(x.codes.type, x.y_zero_point) * ieee::widen(x.y_scale);
      const double biased =
          ieee::divide(real - ieee::widen(x.float_bias(at)), ieee::widen(x.scale(at)));
      const std::int64_t sum = random.integer_near(bounded(biased)) - x.integer_bias(at);
      probes[i] = least(most(sum, -reach), reach);
    } else {
      const std::int64_t size = reach >> random.integer(0, 20);
      probes[i] = random.integer(-size, size);
    }
  }
  d.start_probes(probes.size());
  output_mistakes<>(d, x, s, probes).consider_all();
}

// Fills in the report's causes and candidates. `sums` are x's exact accumulators.
QARITH_IF_USED
void diagnose_product(audit_report& report, diagnosis& d, const exact_product& x,
                      const audited_codes& a, const audited_codes& b,
                      const std::vector<std::int64_t>& sums) {
  const std::size_t earlier_fits = d.fit_count();
  sum_mistakes<>(d, x, report.stage, sums).consider_all();
  const std::size_t sum_fits = d.fit_count();
  output_mistakes<>(d, x, report.stage, sums).consider_all();
  // Mistakes in the sums and mistakes in the output get different probes, so one of the first kind
  // is never taken to be the same as one of the second.
  if (d.needs_probes()) {
    if (sum_fits != earlier_fits) probe_sums(d, report.stage, a, b, x.form.geometry);
    if (sum_fits != d.fit_count()) probe_outputs(d, x, report.stage, sums);
  }
  d.conclude(report);
}

}  // namespace qarith::detail::inline QARITH_BUILD
