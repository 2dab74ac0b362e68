#include "harness/options.hpp"

#include <CLI/CLI.hpp>
#include <cstdlib>

#include "subject/subject.hpp"

namespace bench {
namespace {

settings parsed;

constexpr const char* footer = R"(Examples:
  benchmarks/run '^real/.*per_channel' --rows=16,512
  benchmarks/run '^(de)?quantize/' --isa=avx2 --verbose
  benchmarks/run '^(conv|channels_first|between|network)/' --threads=2
  benchmarks/run '^conv/resnet18.layer1.0.conv1/' --verbose
  benchmarks/run '^gguf/Q4_K/' --isa=avx2
  benchmarks/run '^(corners|drawn)/' --seed=7
  benchmarks/run --model --help

A ratio is the peer's time over qarith's, so above 1 qarith is ahead. A peer marked * differs from
the reference, on that case's data or on full-range noise. One marked ? gives no result to check.
ORT's time for a single operator leaves out what a session takes to run an empty node. "costs" is
qarith's time over a yardstick's. The exit status is 1 if qarith is ever wrong.
In the suites 'corners' and 'drawn', each operand's layout follows the shape: its axes in the order
of memory, then +N for N unused elements after each line, or *N for elements that are N apart.
XNNPACK's dynamic layer has its own rounding of the input. It counts as exact if its codes are nearest
ones and its accumulators are exact for those codes.
On images the reference is ORT with uint8 weights. Convolutions must equal it wherever its sums do not
wrap; other operators may be one code from it, and logits a few.
On GGUF weights, every dequantized weight must have ggml's bits, and a layer counts as exact if its
error from the float product is no larger than ggml's, within noise.)";

}  // namespace

void parse_options(int argc, char** argv) {
  CLI::App app(
      "Times qarith beside ONNX Runtime, oneDNN, XNNPACK and ggml, and checks every result.",
      "benchmarks/run");
  app.footer(footer);
  app.option_defaults()->always_capture_default();
  app.add_option("filter,--filter", parsed.filter, "Run the cases whose names match this regex");
  app.add_flag("--list", parsed.list, "Print the cases' names and run nothing");
  app.add_option("--threads", parsed.threads, "Threads for each contender")
      ->check(CLI::Range(1, 1024));
  app.add_option("--isa", parsed.isa, "Cap qarith's back end; avx2 caps the peers too")
      ->check(CLI::IsMember(subject::isa_names()));
  app.add_option("--seconds", parsed.seconds, "Time to spend on each case")
      ->check(CLI::Range(0.001, 3600.0));
  app.add_option("--seed", parsed.seed, "Draws the cases of the suites 'fresh' and 'drawn'");
  app.add_option("--rows", parsed.rows, "Row counts for real layers, separated by commas")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::Range(1, 512));
  app.add_flag("--all-layers", parsed.all_layers, "Use every real layer, not a spread of 16");
  app.add_option("--layers", parsed.layers, "The folder that capture_layers.py filled")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option("--networks", parsed.networks, "The folder that capture_networks.py filled")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option("--csv", parsed.csv, "Write every contender's time to this file");
  app.add_flag("--verbose", parsed.verbose, "Print every contender's figures");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error));
  }
}

const settings& options() { return parsed; }

}  // namespace bench
