// Runs the cases that pass the filter, and prints a table as each suite ends.
#include <fmt/core.h>
#include <omp.h>

#include <cstdlib>
#include <fstream>
#include <regex>
#include <stdexcept>

#include "harness/options.hpp"
#include "harness/report.hpp"
#include "peers/ort_library.hpp"
#include "suites/suites.hpp"

namespace bench {
namespace {

std::vector<case_list> selected_suites() {
  const std::regex filter(options().filter);
  std::vector<case_list> selected;
  for (const auto make_suite : suites::all) {
    case_list cases = make_suite();
    std::erase_if(cases, [&](const bench_case& c) { return !std::regex_search(c.name, filter); });
    if (!cases.empty()) selected.push_back(std::move(cases));
  }
  if (selected.empty()) throw std::runtime_error("no case matches " + options().filter);
  return selected;
}

void list(const std::vector<case_list>& selected) {
  for (const case_list& suite : selected) {
    for (const bench_case& c : suite) fmt::print("{}\n", c.name);
  }
}

// Returns whether all of qarith's results were right.
bool run(const std::vector<case_list>& selected) {
  std::ofstream csv;  // ignores all writes unless opened
  if (!options().csv.empty()) {
    csv.open(options().csv);
    if (!csv) throw std::runtime_error("cannot write " + options().csv);
  }
  write_csv_header(csv);
  omp_set_num_threads(options().threads);
  print_machine();

  bool all_exact = true;
  for (const case_list& suite : selected) {
    std::vector<outcome> outcomes;
    for (const bench_case& c : suite) {
      const outcome& o = outcomes.emplace_back(measure(c));
      write_csv_rows(csv, o);
      all_exact = all_exact && o.subject.exact;
    }
    print_table(outcomes);
  }
  return all_exact;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  bench::parse_options(argc, argv);
  bench::ort::load_library();
  const auto selected = bench::selected_suites();
  if (bench::options().list) {
    bench::list(selected);
    return EXIT_SUCCESS;
  }
  return bench::run(selected) ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 2;
}
