// What the tests of the audit share.
#pragma once

#include <qarith/qarith.hpp>
#include <random>
#include <string>
#include <vector>

#include "support/catch.hpp"

namespace test {

using qarith::audit;
using qarith::audit_report;
using qarith::cause;
using qarith::quantized;
using qarith::view;

template <class Printable>
bool says(const Printable& x, const std::string& words) {
  return to_string(x).find(words) != std::string::npos;
}

// `most` bounds the number of causes, all of which describe the one mistake.
inline void require_cause(const audit_report& report, cause what, const std::string& detail = "",
                          std::size_t most = 2) {
  INFO(to_string(report));
  CHECK_FALSE(report.ok());
  CHECK(report.names(what));
  CHECK(report.causes.size() <= most);
  CHECK(says(report, detail));
}

inline bool is_candidate(const audit_report& report, cause what) {
  for (const qarith::finding& f : report.candidates) {
    if (f.cause == what) return true;
  }
  return false;
}

// Bytes that are spread evenly over their range.
template <class Byte>
std::vector<Byte> random_bytes(std::size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Byte> bytes(count);
  for (Byte& b : bytes) b = static_cast<Byte>(random());
  return bytes;
}

// The product is exact in binary64. std::fma would do, but MinGW's rounds it first.
inline float fused(float a, float b, float c) { return static_cast<float>(double{a} * b + c); }

}  // namespace test
