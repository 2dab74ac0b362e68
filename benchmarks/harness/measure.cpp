#include "harness/measure.hpp"

#include <benchmark/benchmark.h>

#include <algorithm>
#include <array>
#include <map>

#include "harness/idle.hpp"
#include "harness/options.hpp"
#include "subject/subject.hpp"

namespace bench {
namespace {

using times_by_name = std::map<std::string, double>;

class best_time_reporter : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context&) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      const double seconds = run.real_accumulated_time / static_cast<double>(run.iterations);
      double& best = times.try_emplace(run.run_name.function_name, seconds).first->second;
      best = std::min(best, seconds);
    }
  }

  times_by_name times;
};

// Shuffled rounds expose every contender to the same drift in clock speed and machine load.
// Google Benchmark offers this switch only as a flag.
void enable_interleaving() {
  static std::string program = "qarith_benchmark";
  static std::string flag = "--benchmark_enable_random_interleaving=true";
  std::array argv{program.data(), flag.data()};
  int argc = argv.size();
  benchmark::Initialize(&argc, argv.data());
}

times_by_name best_times(const std::vector<const contender*>& field, double seconds) {
  // With threads each change of contender waits for a pool to sleep, so there are fewer.
  const int rounds = options().threads > 1 ? 5 : 10;
  // Google Benchmark overshoots its minimum time, and spends more on finding an iteration count.
  constexpr double overhead = 1.6;
  const double slice = seconds / (overhead * rounds * static_cast<double>(field.size()));

  const contender* previous = nullptr;
  for (const contender* entry : field) {
    const auto round = [entry, &previous](benchmark::State& state) {
      if (std::exchange(previous, entry) != entry) {
        wait_until_other_threads_sleep();
        entry->run();  // refills the caches and wakes the contender's own pool
      }
      for ([[maybe_unused]] auto iteration : state) entry->run();
    };
    benchmark::RegisterBenchmark(entry->name.c_str(), round)
        ->UseRealTime()
        ->MinTime(slice)
        ->Repetitions(rounds);
  }
  best_time_reporter reporter;
  enable_interleaving();
  benchmark::RunSpecifiedBenchmarks(&reporter, "all");
  benchmark::ClearRegisteredBenchmarks();
  return reporter.times;
}

}  // namespace

outcome measure(const bench_case& which) {
  race r = which.make();
  if (options().threads > 1) r.yardsticks.push_back(subject::on_one_thread(r.subject));
  std::vector<const contender*> field{&r.subject};
  for (const contender& peer : r.peers) field.push_back(&peer);
  for (const contender& yardstick : r.yardsticks) field.push_back(&yardstick);
  const times_by_name times = best_times(field, r.time_share * options().seconds);

  // Checked after the timing, so that state carried from call to call is checked too.
  const auto judge = [&](const contender& c, const tensor& expected) {
    const double seconds = times.at(c.name);
    const auto& accepts = c.accepts ? c.accepts : r.accepts;
    const auto is_right = [&](const tensor& y) { return accepts ? accepts(y) : y == expected; };
    // The limit keeps a disturbed measurement of the overhead from leaving no time at all.
    return score{c.name, std::max(seconds - c.overhead, seconds / 4),
                 !c.saturates && (!c.result || is_right(c.result())), c.result != nullptr};
  };
  const tensor& own = r.subject_expected.data() != nullptr ? r.subject_expected : r.expected;
  outcome result{which.name, which.group, judge(r.subject, own), {}, {}, r.work, r.unit, r.note};
  if (r.tolerance > 0) {
    result.subject.exact = largest_difference(r.subject.result(), own) <= r.tolerance;
  }
  for (const contender& peer : r.peers) result.peers.push_back(judge(peer, r.expected));
  for (const contender& y : r.yardsticks) {
    result.yardsticks.push_back({y.name, times.at(y.name), true});
  }
  return result;
}

}  // namespace bench
