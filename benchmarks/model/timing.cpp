#include "model/timing.hpp"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <numeric>
#include <set>

namespace bench::model {
namespace {

double get_resident_bytes() {
  malloc_trim(0);
  double all_pages = 0, resident_pages = 0;
  std::ifstream("/proc/self/statm") >> all_pages >> resident_pages;
  return resident_pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

// Feeds the tokens in calls of `batch_size`, and updates `best` if that was faster.
void time_phase(engine& model, text tokens, std::size_t batch_size, phase& best) {
  const double before = model.seconds_in_layers();
  const auto start = std::chrono::steady_clock::now();
  for (std::size_t i = 0; i < tokens.size(); i += batch_size) {
    model.feed(tokens.subspan(i, batch_size), 1);
  }
  const double seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  const double rate = static_cast<double>(tokens.size()) / seconds;
  if (rate > best.rate) best = {rate, (model.seconds_in_layers() - before) / seconds};
}

// The engines loaded so far. They share OpenMP's threads, so none spins while another runs.
class engine_set {
 public:
  engine_set(const settings& s, std::string path, text tokens)
      : settings_(s), path_(std::move(path)), tokens_(tokens) {}

  // Loads qarith, or libllama with these settings, and runs one round. Ignores duplicates.
  void add_engine(const std::optional<libllama_settings>& libllama) {
    if (std::ranges::contains(timings_, libllama, &timing::libllama)) return;
    const double before = get_resident_bytes();
    engines_.push_back(libllama ? load_on_libllama(path_, settings_.on, *libllama)
                                : load_on_qarith(path_, settings_.on, 8));
    timings_.push_back({.libllama = libllama, .weight_bytes = engines_.back()->weight_bytes()});
    run_round(engines_.size() - 1);
    timings_.back().resident_bytes = get_resident_bytes() - before;
  }

  void run_round(std::size_t index) {
    engine& model = *engines_[index];
    timing& result = timings_[index];
    model.restart();
    time_phase(model, tokens_.first(settings_.prompt), settings_.prompt, result.prefill);
    time_phase(model, tokens_.subspan(settings_.prompt, settings_.steps), 1, result.decode);
    ++result.round_count;
  }

  libllama_settings get_fastest_settings(phase_selector selected) const {
    return timings_[rank_baselines(timings_, selected).front()].libllama.value();
  }

  const std::vector<timing>& timings() const { return timings_; }

 private:
  const settings& settings_;
  std::string path_;
  text tokens_;
  std::vector<std::unique_ptr<engine>> engines_;
  std::vector<timing> timings_;
};

// Tries every combination of repacking and attention with the prompt in one micro-batch, then
// smaller micro-batches with the fastest combination for prefill. Decode has batches of one token,
// so the micro-batch size does not affect it.
void search_libllama_settings(engine_set& engines, std::size_t prompt_length) {
  for (const bool repack : {true, false}) {
    for (const attention kind : {attention::flash, attention::plain, attention::floats}) {
      engines.add_engine(libllama_settings{repack, kind});
    }
  }
  libllama_settings candidate = engines.get_fastest_settings(&timing::prefill);
  for (const std::size_t ubatch_size : {256U, 128U, 64U}) {
    candidate.ubatch_size = ubatch_size;
    if (ubatch_size < prompt_length) engines.add_engine(candidate);
  }
}

}  // namespace

std::vector<timing> time_engines(const settings& s, const std::string& path, text tokens) {
  engine_set engines(s, path, tokens);
  engines.add_engine(std::nullopt);
  search_libllama_settings(engines, s.prompt);

  // One round is noisy, so the second fastest settings of each phase get the other rounds too.
  std::set<std::size_t> repeated{0};
  for (const phase_selector selected : {&timing::prefill, &timing::decode}) {
    const std::vector<std::size_t> ranking = rank_baselines(engines.timings(), selected);
    repeated.insert({ranking.at(0), ranking.at(1)});
  }
  for (int round = 1; round < s.rounds; ++round) {
    for (const std::size_t index : repeated) engines.run_round(index);
  }
  return engines.timings();
}

std::vector<std::size_t> rank_baselines(std::span<const timing> timings, phase_selector selected) {
  std::vector<std::size_t> indices(timings.size() - 1);
  std::ranges::iota(indices, std::size_t{1});
  std::ranges::sort(indices, std::ranges::greater{},
                    [&](std::size_t index) { return (timings[index].*selected).rate; });
  return indices;
}

}  // namespace bench::model
