#include "model/speed_report.hpp"

#include <fmt/ostream.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <stdexcept>

#include "harness/cpu_name.hpp"
#include "model/timing.hpp"

namespace bench::model {
namespace {

std::string describe_settings(const timing& t) {
  if (!t.libllama) return "";
  const auto& [repack, kind, ubatch_size] = *t.libllama;
  return fmt::format("repack={:d} flash_attn={:d} kv={} ubatch={}", repack,
                     kind == attention::flash, kind == attention::floats ? "f32" : "f16",
                     ubatch_size);
}

const char* get_engine_name(const timing& t) { return t.libllama ? "libllama" : "qarith"; }

void print_timings(const std::string& format, std::span<const timing> timings) {
  for (const timing& t : timings) {
    fmt::print("{:7} {:8} {:39} {:9.1f} {:9.1f} {:6} {:11.1f} {:12.1f}\n", format,
               get_engine_name(t), describe_settings(t), t.prefill.rate, t.decode.rate,
               t.round_count, static_cast<double>(t.weight_bytes) / 1e6, t.resident_bytes / 1e6);
  }
}

struct named_phase {
  const char* name;
  phase_selector selected;
};
constexpr std::array<named_phase, 2> phases{
    {{"prefill", &timing::prefill}, {"decode", &timing::decode}}};

// Prints and returns qarith's speedup over libllama's fastest settings.
double print_speedup(const std::string& format, const named_phase& p,
                     std::span<const timing> timings) {
  const phase& own = timings.front().*p.selected;
  const timing& fastest = timings[rank_baselines(timings, p.selected).front()];
  const double speedup = own.rate / (fastest.*p.selected).rate;
  fmt::print("{:7} {:8} {:.2f}x over libllama with {}; {:.0f}% of qarith's time is in layers\n",
             format, p.name, speedup, describe_settings(fastest), 100 * own.share_in_layers);
  return speedup;
}

// `seconds` is per token. libllama is the only baseline and counts as exact, so its fastest
// settings are both `fastest_exact` and `fastest_any`.
constexpr const char* csv_header =
    "case,role,contender,settings,seconds,exact,speedup,fastest_exact,fastest_any,cpu,backend,"
    "threads,model,prompt_tokens,decode_tokens\n";

void write_csv_rows(std::ostream& csv, const settings& s, const std::string& format,
                    const named_phase& p, std::span<const timing> timings) {
  const timing* const fastest = &timings[rank_baselines(timings, p.selected).front()];
  for (const timing& t : timings) {
    const double rate = (t.*p.selected).rate;
    fmt::print(csv, "model/{}/{},{},{},{},{:.6g},1,{:.4g},{:d},{:d},\"{}\",{},{},{},{},{}\n",
               p.name, format, t.libllama ? "peer" : "subject", get_engine_name(t),
               describe_settings(t), 1 / rate, (timings.front().*p.selected).rate / rate,
               &t == fastest, &t == fastest, get_cpu_name(), back_end(s.on), s.on.threads,
               model_name, s.prompt, s.steps);
  }
}

}  // namespace

void print_speeds(const settings& s, text tokens) {
  std::ofstream csv;  // ignores all writes unless opened
  if (!s.csv.empty()) csv.open(s.csv);
  if (!s.csv.empty() && !csv) throw std::runtime_error("cannot write " + s.csv);
  csv << csv_header;
  fmt::print("\n{:56} {:>9} {:>9} {:>6} {:>11} {:>12}\n",
             fmt::format("prompt of {} tokens, then {} decoded", s.prompt, s.steps), "prefill",
             "decode", "rounds", "weights, MB", "resident, MB");
  std::array<double, phases.size()> log_speedup_sums{};
  for (const std::string& format : s.formats) {
    const std::vector<timing> timings = time_engines(s, s.path(format), tokens);
    print_timings(format, timings);
    for (std::size_t i = 0; i < phases.size(); ++i) {
      log_speedup_sums[i] += std::log(print_speedup(format, phases[i], timings));
      write_csv_rows(csv, s, format, phases[i], timings);
    }
    std::fflush(stdout);
  }
  const auto format_count = static_cast<double>(s.formats.size());
  fmt::print("{:56} {:8.2f}x {:8.2f}x\n", "geometric mean over libllama's fastest settings",
             std::exp(log_speedup_sums[0] / format_count),
             std::exp(log_speedup_sums[1] / format_count));
}

}  // namespace bench::model
