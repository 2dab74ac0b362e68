// Products of random codes. Sizes are {batch..., M, K, N}.
#include <fmt/core.h>

#include <cmath>
#include <random>

#include "data/synthetic.hpp"
#include "harness/options.hpp"
#include "peers/peers.hpp"
#include "suites/races.hpp"
#include "suites/suites.hpp"

namespace bench::suites {
namespace {

// One case for each size, named suite/size/group.
void add_group(case_list& cases, const char* suite, const char* group,
               const std::vector<shape>& all_sizes, distribution codes,
               b_form form = b_form::packed) {
  for (const shape& sizes : all_sizes) {
    cases.push_back({fmt::format("{}/{}/{}", suite, name(sizes), group), group,
                     [=] { return product_race(random_product(sizes, codes, form)); }});
  }
}

case_list fixed_sizes(distribution codes) {
  case_list cases;
  add_group(cases, name(codes), "round",
            {{1, 768, 3072}, {8, 768, 768}, {128, 384, 1536}, {1024, 1024, 1024}, {3136, 64, 64}},
            codes);
  add_group(cases, name(codes), "odd",
            {{17, 33, 65}, {67, 259, 131}, {197, 771, 1001}, {1001, 27, 31}, {33, 4099, 17}},
            codes);
  return cases;
}

layer_problem random_layer(const shape& sizes, layer_form form) {
  const auto floats = [](const shape& dims) {
    return random_quantization(dims, std::nullopt).input;
  };
  return make_layer_problem(
      {floats({sizes[0], sizes[1]}), floats({sizes[1], sizes[2]}), floats({sizes[2]})}, form);
}

race stream_race(const shape& sizes) {
  const product p = random_product(sizes, distribution::gaussian);
  race result = product_race(p);
  result.yardsticks.push_back(memory_read(p.b.codes));
  result.work = static_cast<double>(p.b.codes.size_bytes());
  result.unit = "GB/s";
  return result;
}

}  // namespace

case_list gaussian() { return fixed_sizes(distribution::gaussian); }

case_list uniform() { return fixed_sizes(distribution::uniform); }

case_list fresh() {
  std::mt19937 engine(options().seed);
  // Log-uniform, so that small sizes come up as often as large ones.
  const auto draw = [&](double least, double most) {
    std::uniform_real_distribution<double> exponent(std::log(least), std::log(most));
    return static_cast<std::size_t>(std::exp(exponent(engine)));
  };
  std::vector<shape> all_sizes(8);
  for (shape& sizes : all_sizes) sizes = {draw(1, 512), draw(16, 4096), draw(16, 4096)};

  case_list cases;
  for (const auto codes : {distribution::gaussian, distribution::uniform}) {
    add_group(cases, "fresh", name(codes), all_sizes, codes);
  }
  return cases;
}

case_list stream() {
  case_list cases;
  for (const shape& sizes : {shape{1, 4096, 65'600}, shape{1, 11'008, 32'000}}) {
    cases.push_back({"stream/" + name(sizes), "", [=] { return stream_race(sizes); }});
  }
  return cases;
}

case_list unpacked() {
  case_list cases;
  const auto add = [&](const char* group, b_form form, const std::vector<shape>& all_sizes) {
    add_group(cases, "unpacked", group, all_sizes, distribution::gaussian, form);
  };
  add("batched", b_form::plain, {{12, 128, 64, 128}, {12, 128, 128, 64}, {12, 1, 64, 512}});
  for (const b_form form : {b_form::plain, b_form::transposed}) {
    add(name(form), form, {{128, 64, 128}, {1, 768, 768}, {8, 768, 768}, {128, 384, 1536}});
  }
  return cases;
}

// Layers from floats, with little to do for each row.
case_list narrow_layers() {
  case_list cases;
  for (const shape& sizes : {shape{349'525, 3, 16}, shape{65'536, 16, 16}, shape{4096, 64, 64}}) {
    cases.push_back({"narrow/" + name(sizes), "",
                     [=] { return layer_race(random_layer(sizes, layer_form::per_row)); }});
  }
  return cases;
}

// A runtime's own cost for each call would hide that of its kernels, so only XNNPACK takes part, in
// the forms that it has.
case_list tiny() {
  const std::vector<shape> all_sizes{{1, 3, 1}, {4, 4, 4}, {1, 16, 16}, {8, 16, 8}, {1, 64, 64}};
  case_list cases;
  for (const b_form form : {b_form::packed, b_form::plain}) {
    add_group(cases, "tiny", name(form), all_sizes, distribution::gaussian, form);
  }
  for (const layer_form form : {layer_form::codes, layer_form::per_row}) {
    for (const shape& sizes : all_sizes) {
      cases.push_back({fmt::format("tiny/{}/{}", name(sizes), name(form)), name(form),
                       [=] { return layer_race(random_layer(sizes, form)); }});
    }
  }
  for (bench_case& c : cases) {
    c.make = [make = c.make] {
      race r = make();
      std::erase_if(r.peers,
                    [](const contender& peer) { return !peer.name.starts_with("XNNPACK"); });
      return r;
    };
  }
  return cases;
}

}  // namespace bench::suites
