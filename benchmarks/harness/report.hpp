// The tables on standard output, and the CSV file.
#pragma once

#include <iosfwd>
#include <span>

#include "harness/measure.hpp"

namespace bench {

void print_machine();

// One suite's table, and the summary of each of its groups.
void print_table(std::span<const outcome> suite);

// A row for each contender. `speedup` is its time over qarith's. `fastest_exact` and `fastest_any`
// are 1 for the case's fastest exact baseline and its fastest baseline of any kind.
void write_csv_header(std::ostream& file);
void write_csv_rows(std::ostream& file, const outcome& o);

}  // namespace bench
