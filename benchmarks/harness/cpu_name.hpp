#pragma once

#include <cpuinfo.h>

#include <string>

namespace bench {

// The CPU's model name, for the tables and the CSV files.
inline std::string get_cpu_name() {
  return cpuinfo_initialize() ? cpuinfo_get_package(0)->name : "unknown";
}

}  // namespace bench
