// GGUF's formats against ggml.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "data/synthetic.hpp"
#include "peers/peers.hpp"
#include "subject/subject.hpp"
#include "suites/suites.hpp"

namespace bench::suites {
namespace {

constexpr std::array timed_formats{"Q4_0", "Q5_0", "Q8_0", "Q4_K", "Q5_K", "Q6_K"};
constexpr std::array all_formats{"Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K", "Q6_K"};

// {K, N}. The second is the last layer in a block of SmolLM2-135M.
const shape square{2048, 2048}, narrow{1536, 576};

constexpr std::size_t streamed_bytes = 200'000'000;

tensor gaussian_floats(const shape& dims) { return random_quantization(dims, std::nullopt).input; }

const gguf_matrix& weights_of(const std::string& format, const shape& size) {
  static std::map<shape, tensor> floats;
  static std::map<std::pair<std::string, shape>, gguf_matrix> made;
  if (!floats.contains(size)) {
    floats[size] = gaussian_floats({size[1], size[0]});
    std::ranges::reverse(floats[size].as<float>());  // or the first rows would equal x
  }
  gguf_matrix& w = made[{format, size}];
  if (w.n == 0) w = ggml::quantize(format, floats[size]);
  return w;
}

tensor repeated(const tensor& part, std::size_t times, const shape& dims) {
  tensor whole(part.type(), dims);
  for (std::size_t i = 0; i < times; ++i) {
    std::memcpy(static_cast<char*>(whole.data()) + i * part.size_bytes(), part.data(),
                part.size_bytes());
  }
  return whole;
}

// With the weights that the codes stand for.
tensor float_product(const tensor& x, const gguf_matrix& w) {
  const tensor weights = ggml::dequantize(w);
  tensor y(dtype::f32, {x.rows(), w.n});
  for (std::size_t i = 0; i < y.size(); ++i) {
    const auto a = x.as<float>().subspan(i / w.n * w.k),
               b = weights.as<float>().subspan(i % w.n * w.k);
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (std::size_t k = 0; k < w.k; ++k) sum += double{a[k]} * b[k];
    y.as<float>()[i] = static_cast<float>(sum);
  }
  return y;
}

// `wanted` is the float product's sampled rows. There qarith's error may pass ggml's only by the
// noise of a small sample, and in every row each value must be near ggml's.
race layer_race(const gguf_matrix& w, const tensor& x, const tensor& wanted) {
  constexpr double noise = 1.15, deviations = 12;
  race result{.subject = subject::run_layer(w, x),
              .peers = {},
              .expected = {},
              .work = 2 * static_cast<double>(x.size() * w.n),
              .unit = "GOPS"};
  ggml::add_layer(result.peers, w, x);
  const auto error_of = [=](const tensor& y) { return rms_difference(sampled_rows(y), wanted); };
  result.peers[0].run();
  const tensor theirs = result.peers[0].result();
  const double their_error = error_of(theirs);
  result.accepts = [=](const tensor& y) {
    return error_of(y) <= noise * their_error &&
           largest_difference(y, theirs) <= deviations * their_error;
  };
  result.subject.run();
  result.note =
      fmt::format("error {:.3f}x ggml's", error_of(result.subject.result()) / their_error);
  result.time_share = 0.25;
  return result;
}

race cached_race(const gguf_matrix& w, std::size_t rows) {
  const tensor x = gaussian_floats({rows, w.k});
  return layer_race(w, x, float_product(sampled_rows(x), w));
}

race stream_race(const gguf_matrix& part) {
  const std::size_t times = streamed_bytes / part.bytes.size(), n = times * part.n;
  const gguf_matrix w{part.type, part.k, n, repeated(part.bytes, times, {n, part.bytes.columns()})};
  const tensor x = gaussian_floats({1, w.k});
  race result = layer_race(w, x, repeated(float_product(x, part), times, {1, n}));
  result.yardsticks = {memory_read(w.bytes)};
  result.work = static_cast<double>(w.bytes.size());
  result.unit = "GB/s";
  return result;
}

race import_race(const gguf_matrix& w) {
  const auto bytes = static_cast<double>(w.bytes.size());
  return {.subject = subject::pack(w),
          .peers = {},
          .expected = ggml::dequantize(w),
          .work = bytes,
          .unit = "GB/s",
          .note = fmt::format("{:.3f}x the file's bytes",
                              static_cast<double>(subject::packed_bytes(w)) / bytes),
          .time_share = 0.25};
}

}  // namespace

case_list gguf() {
  case_list cases;
  const auto add = [&](const char* group, const shape& size, const shape& row_counts) {
    for (const char* format : timed_formats) {
      for (const std::size_t rows : row_counts) {
        cases.push_back({fmt::format("gguf/{}/{}/{}", format, name(size), rows), group,
                         [=] { return cached_race(weights_of(format, size), rows); }});
      }
    }
  };
  add("one row, in cache", square, {1});
  add("one row, in cache", narrow, {1});
  add("2 to 16 rows", square, {2, 4, 8, 16});
  add("2 to 16 rows", narrow, {3, 13});
  add("128 rows and up", square, {128});
  add("128 rows and up", narrow, {512});
  return cases;
}

case_list gguf_stream() {
  case_list cases;
  for (const char* format : timed_formats) {
    cases.push_back({fmt::format("gguf/{}/stream", format), "one row, far beyond cache",
                     [=] { return stream_race(weights_of(format, square)); }});
  }
  return cases;
}

case_list gguf_import() {
  case_list cases;
  for (const char* format : all_formats) {
    for (const shape& size : {square, narrow}) {
      cases.push_back({fmt::format("gguf/{}/{}/import", format, name(size)), "import",
                       [=] { return import_race(weights_of(format, size)); }});
    }
  }
  return cases;
}

}  // namespace bench::suites
