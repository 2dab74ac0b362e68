// Checks every quantized node of an ONNX model, as ONNX Runtime runs it, against qarith.
// docs/check_model.md is the manual. To see qarith called from an engine, read replay.cpp.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <concepts>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <stdexcept>

#include "inputs.hpp"
#include "replay.hpp"
#include "report.hpp"
#include "runtime.hpp"
#include "walk.hpp"

namespace check {
namespace {

enum exit_status { agreed = 0, disagreed = 1, failed = 2 };

struct arguments {
  std::string model;
  input_options inputs;
  runtime_options runtime;
  bool audits = false;
  bool strict = false;
};

template <class T>
T parsed(const std::string& text) {
  return text;
}

template <>
double parsed(const std::string& text) {
  double number = 0;
  std::istringstream stream(text);
  if (!(stream >> number) || !stream.eof()) throw CLI::ValidationError(text, "not a number");
  return number;
}

template <>
std::int64_t parsed(const std::string& text) {
  std::int64_t length = -1;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, length).ptr != end || length < 0) {
    throw CLI::ValidationError(text, "not a length");
  }
  return length;
}

template <>
std::vector<std::int64_t> parsed(const std::string& text) {
  std::vector<std::int64_t> dims;
  std::istringstream parts(text);
  for (std::string part; std::getline(parts, part, 'x');)
    dims.push_back(parsed<std::int64_t>(part));
  return dims;
}

// An option that may be repeated, each time with NAME=VALUE.
template <class T>
void add_settings(CLI::App& app, const std::string& flag, const std::string& form,
                  std::map<std::string, T>& settings, const std::string& help) {
  const auto store = [=, &settings](const std::vector<std::string>& given) {
    for (const std::string& setting : given) {
      // A text value may contain '=', and so may the name before a numeric value.
      const std::size_t equals =
          std::same_as<T, std::string> ? setting.find('=') : setting.rfind('=');
      if (equals == std::string::npos) throw CLI::ValidationError(flag, "write it as " + form);
      settings[setting.substr(0, equals)] = parsed<T>(setting.substr(equals + 1));
    }
  };
  app.add_option_function<std::vector<std::string>>(flag, store, help)
      ->type_name(form)
      ->allow_extra_args(false);
}

void describe(CLI::App& app, arguments& to) {
  app.add_option("model", to.model, "A quantized .onnx file")->required();
  app.add_option("inputs", to.inputs.files,
                 "Each a TensorProto (.pb), a file of raw values, or a folder of input_N.pb. Other "
                 "inputs are made up")
      ->type_name("[NAME=]PATH");
  add_settings(app, "--dim", "NAME=N", to.inputs.lengths, "The length of a symbolic dimension");
  add_settings(app, "--shape", "INPUT=1x3x8", to.inputs.shapes, "The shape of an input");
  add_settings(app, "--fill", "INPUT=VALUE", to.inputs.fills, "One value for all of an input");
  app.add_option("--seed", to.inputs.seed, "For the inputs that are made up");
  add_settings(app, "--config", "KEY=VALUE", to.runtime.config,
               "A session entry of ONNX Runtime, such as session.x64quantprecision=1");
  static const std::map<std::string, GraphOptimizationLevel> levels{
      {"none", ORT_DISABLE_ALL},
      {"basic", ORT_ENABLE_BASIC},
      {"extended", ORT_ENABLE_EXTENDED},
      {"all", ORT_ENABLE_ALL}};
  app.add_option_function<std::string>(
         "--optimization",
         [&](const std::string& level) { to.runtime.optimization = levels.at(level); },
         "ONNX Runtime's level, by default all. QDQ nodes are fused from extended on")
      ->check(CLI::IsMember(levels));
  app.add_flag("--audit", to.audits,
               "Print the whole audit of each node that is not equal and has one");
  app.add_flag("--strict", to.strict, "Count a close node as a disagreement");
  app.footer(
      "Exit status: 0 if all checked nodes agree, 1 if any differs, 2 after an error or if nothing "
      "could be checked.");
}

exit_status check_model(const arguments& given) {
  fmt::print("Loading {} in ONNX Runtime {}\n", given.model, Ort::GetVersionString());
  std::fflush(stdout);
  const runtime ort(given.model, given.runtime);
  const auto nodes = all_nodes(ort.graph());
  const std::string not_quantized = given.model + " is not quantized: it has no node to check";
  if (std::ranges::none_of(nodes, [](const auto* proto) { return may_be_quantized(*proto); })) {
    throw std::runtime_error(not_quantized);
  }

  report results(static_cast<int>(nodes.size()), given.audits);
  check_graph(ort, make_inputs(ort, given.inputs), results);
  if (results.checked() + results.count(verdict::skipped) == 0) {
    throw std::runtime_error(not_quantized);
  }
  results.print_summary();
  if (results.checked() == 0) throw std::runtime_error("every quantized node was skipped");
  const bool differs = results.count(verdict::differs) > 0;
  return differs || (given.strict && results.count(verdict::close) > 0) ? disagreed : agreed;
}

}  // namespace
}  // namespace check

int main(int argc, char** argv) {
  // ONNX Runtime reads this when its environment is created. DisableTelemetryEvents() would be too
  // late, since it needs that environment.
  setenv("ORT_DISABLE_TELEMETRY", "1", /*overwrite=*/1);
  CLI::App app("Runs a quantized model in ONNX Runtime, and replays each node with qarith.");
  check::arguments given;
  check::describe(app, given);
  try {
    app.parse(argc, argv);
    return check::check_model(given);
  } catch (const CLI::ParseError& e) {
    return app.exit(e) == 0 ? EXIT_SUCCESS : check::failed;
  } catch (const std::exception& e) {
    std::fflush(stdout);
    fmt::print(stderr, "check_model: {}\n", e.what());
    return check::failed;
  }
}
