// What a suite hands to the harness: named cases, each a race between contenders.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "data/tensor.hpp"

namespace bench {

struct contender {
  std::string name;
  std::function<void()> run;  // all that is inside the clock
  // What the last run computed. Left empty when there is nothing to compare: counts as exact.
  std::function<tensor()> result = {};
  bool saturates = false;  // is wrong on some data, whatever it gives on this
  double overhead =
      0;  // the seconds of a run that go to a runtime around the work, and are not counted
  // If set, it verifies this contender's result instead of the case's `expected` or `accepts`.
  std::function<bool(const tensor&)> accepts = {};
};

// A contender whose run fills the given tensor.
inline contender writing_to(const tensor& output, std::string name, std::function<void()> run) {
  return {std::move(name), std::move(run), [output] { return output; }};
}

using contenders = std::vector<contender>;

struct race {
  contender subject;  // qarith
  contenders peers;
  contenders yardsticks = {};  // other work that puts qarith's time in scale; never checked
  tensor expected;
  double work;       // done by one run
  const char* unit;  // of 1e9 work a second
  std::string note = {};
  tensor subject_expected = {};  // where qarith computes something that no peer offers
  double tolerance = 0;   // for each of qarith's values, where the reference rounds differently
  double time_share = 1;  // of the time that the options give a case
  // Where there are no bits to expect, this judges every contender's result instead.
  std::function<bool(const tensor&)> accepts = {};
};

struct bench_case {
  std::string name;            // "suite/..."
  std::string group;           // the cases of a suite that share a mean
  std::function<race()> make;  // called only if the case passes the filter
};

using case_list = std::vector<bench_case>;

}  // namespace bench
