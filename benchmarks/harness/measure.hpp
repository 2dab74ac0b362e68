// Checks and times the contenders of one case.
#pragma once

#include "harness/case.hpp"

namespace bench {

struct score {
  std::string name;
  double seconds;  // for one run, in the best round
  bool exact;
  bool checked = true;
};

struct outcome {
  std::string name;
  std::string group;
  score subject;
  std::vector<score> peers;
  std::vector<score> yardsticks;
  double work;
  const char* unit;
  std::string note;

  double rate(const score& of) const { return work / of.seconds / 1e9; }
  double lead_over(const score& other) const { return other.seconds / subject.seconds; }
};

outcome measure(const bench_case& which);

}  // namespace bench
