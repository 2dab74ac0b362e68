// A whole language model on qarith and on libllama: speed, memory, and distance from the floats.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <vector>

#include "harness/cpu_name.hpp"
#include "model/speed_report.hpp"
#include "peers/ggml_cpu.hpp"

namespace bench::model {
namespace {

constexpr std::size_t divergence_token_count = 512;

constexpr const char* footer =
    R"(Prefill and decode are in tokens a second, in the best round. For each of them, qarith's speedup is over
libllama's fastest settings. One round tries weight repacking on and off, each with flash attention and
with plain attention on f16 and f32 keys and values, and then smaller micro-batches. The two fastest
settings for prefill and for decode then alternate with qarith for the other rounds.
"resident" is what loading and running add to the process. It includes keys and values, which are f32
beside qarith. The divergence is the mean KL divergence from the float model's predictions, in nats,
with libllama at its defaults. The exit status is 1 if qarith's is over 5% above libllama's, or its
logits depend on how the text is cut into calls.)";

settings parse_options(int argc, char** argv) {
  settings s;
  CLI::App app(fmt::format("Runs {} on qarith beside libllama.", model_name),
               "benchmarks/run --model");
  app.footer(footer);
  app.option_defaults()->always_capture_default();
  app.add_option("formats", s.formats, "The files to run")
      ->check(CLI::IsMember(std::vector(s.formats)));
  app.add_option("--threads", s.on.threads, "Threads for each contender")
      ->check(CLI::Range(1, 1024));
  app.add_option("--isa", s.on.isa, "qarith's back end, which also picks ggml's kernels");
  app.add_option("--prompt", s.prompt, "Tokens to prefill")
      ->check(CLI::Range(std::size_t{1}, max_prompt_tokens));
  app.add_option("--steps", s.steps, "Tokens to decode after them")
      ->check(CLI::Range(std::size_t{1}, max_tokens - max_prompt_tokens));
  app.add_option("--rounds", s.rounds, "Times to do both")->check(CLI::Range(1, 1000));
  app.add_flag("--no-speed", s.no_speed, "Leave out speed and memory");
  app.add_flag("--no-divergence", s.no_divergence, "Leave out the divergence");
  app.add_option("--csv", s.csv, "Write each contender's speed to this file");
  app.add_option("--folder", s.folder, "The folder that capture_model.py filled")
      ->required()
      ->check(CLI::ExistingDirectory);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error));
  }
  return s;
}

// Returns max_tokens tokens. A text that is shorter repeats.
std::vector<std::int32_t> read_tokens(const std::string& path) {
  std::ifstream file(path);
  std::vector<std::int32_t> tokens(std::istream_iterator<std::int32_t>(file), {});
  if (tokens.size() < divergence_token_count) throw std::runtime_error("too few tokens in " + path);
  const std::size_t period = tokens.size();
  tokens.resize(max_tokens);
  for (std::size_t i = period; i < max_tokens; ++i) tokens[i] = tokens[i - period];
  return tokens;
}

double log_sum_exp(std::span<const float> logits) {
  const float peak = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - peak);
  return peak + std::log(sum);
}

// What the float model expects after each token.
class reference {
 public:
  reference(const settings& s, text tokens) : rows_(tokens.size()) {
    const auto model = load_on_libllama(s.path("F32"), s.on, {.attention_kind = attention::floats});
    const auto logits = model->feed(tokens, rows_);
    words_ = logits.size() / rows_;
    probabilities_.reserve(logits.size());
    for (std::size_t row = 0; row < rows_; ++row) {
      const auto own = logits.subspan(row * words_, words_);
      const double total = log_sum_exp(own);
      for (const float logit : own) {
        probabilities_.push_back(std::exp(static_cast<float>(logit - total)));
        entropy_ -= probabilities_.back() * (logit - total);
      }
      if (row + 1 < rows_) surprise_ += total - own[static_cast<std::size_t>(tokens[row + 1])];
    }
  }

  double perplexity() const { return std::exp(surprise_ / static_cast<double>(rows_ - 1)); }

  double divergence(std::span<const float> logits) const {
    double cross_entropy = 0;
    for (std::size_t at = 0; at < logits.size(); at += words_) {
      const double total = log_sum_exp(logits.subspan(at, words_));
      for (std::size_t i = at; i < at + words_; ++i)
        cross_entropy -= probabilities_[i] * (logits[i] - total);
    }
    return (cross_entropy - entropy_) / static_cast<double>(rows_);
  }

 private:
  std::size_t rows_, words_ = 0;
  std::vector<float> probabilities_;
  double entropy_ = 0, surprise_ = 0;  // summed over the rows
};

// Whether one token at a time gives the bits that the whole text gave at once.
bool decodes_alike(engine& model, text tokens, std::span<const float> at_once) {
  constexpr std::size_t steps = 4;
  const auto first_rows = at_once.first(at_once.size() / tokens.size() * steps);
  const std::vector<float> expected(first_rows.begin(), first_rows.end());
  std::vector<float> decoded;
  model.restart();
  for (std::size_t i = 0; i < steps; ++i) {
    std::ranges::copy(model.feed(tokens.subspan(i, 1), 1), std::back_inserter(decoded));
  }
  return decoded == expected;
}

// Returns whether all of qarith's results were right.
bool print_divergences(const settings& s, text tokens) {
  const reference floats(s, tokens);
  fmt::print("\ndivergence over {} tokens, on which the float model's perplexity is {:.2f}\n",
             tokens.size(), floats.perplexity());
  bool all_right = true;
  for (const std::string& format : s.formats) {
    const auto peer = load_on_libllama(s.path(format), s.on, {});
    const double theirs = floats.divergence(peer->feed(tokens, tokens.size()));
    fmt::print("{:7} {:16} {:9.5f}\n", format, "libllama", theirs);
    for (const std::size_t bits : {8U, 16U}) {
      const auto model = load_on_qarith(s.path(format), s.on, bits);
      const auto logits = model->feed(tokens, tokens.size());
      const double own = floats.divergence(logits);
      const bool near = own <= 1.05 * theirs, alike = decodes_alike(*model, tokens, logits);
      fmt::print("{:7} {:16} {:9.5f} {:8.3f}x{}{}\n", format, fmt::format("qarith, {} bits", bits),
                 own, own / theirs, near ? "" : " QARITH DIVERGES MORE",
                 alike ? "" : " QARITH DECODES OTHER BITS");
      std::fflush(stdout);
      all_right = all_right && near && alike;
    }
  }
  return all_right;
}

bool run(const settings& s) {
  const std::vector<std::int32_t> tokens = read_tokens(s.folder + "/tokens.txt");
  fmt::print("Model: {}; CPU: {}; back end: {}; ggml's kernels: {}; threads: {}\n", model_name,
             get_cpu_name(), back_end(s.on), ggml::load_kernels(back_end(s.on)), s.on.threads);
  for (const std::string& format : s.formats) {
    if (!std::filesystem::exists(s.path(format)))
      quantize_file(s.path("F32"), s.path(format), format, s.on);
  }
  if (!s.no_speed) print_speeds(s, tokens);
  return s.no_divergence || print_divergences(s, text(tokens).first(divergence_token_count));
}

}  // namespace
}  // namespace bench::model

int main(int argc, char** argv) try {
  return bench::model::run(bench::model::parse_options(argc, argv)) ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 2;
}
