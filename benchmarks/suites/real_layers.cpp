// Products with packed weights, and the packing itself, on the layers of real models.
#include <fmt/core.h>

#include "peers/peers.hpp"
#include "subject/subject.hpp"
#include "suites/layer_choice.hpp"
#include "suites/races.hpp"
#include "suites/suites.hpp"

namespace bench::suites {
namespace {

product real_product(const std::string& layer, std::size_t rows,
                     weight_scales scales = weight_scales::per_channel) {
  return quantize_layer(load_layer(options().layers, layer, rows), scales);
}

// One case for each layer, named suite/layer/group.
void add_group(case_list& cases, const char* suite, const std::string& group,
               const std::vector<std::string>& layers,
               const std::function<race(const std::string& layer)>& make) {
  for (const std::string& layer : layers) {
    cases.push_back(
        {fmt::format("{}/{}/{}", suite, layer, group), group, [=] { return make(layer); }});
  }
}

case_list by_row_count(const char* suite, const shape& row_counts,
                       const std::vector<std::string>& layers) {
  case_list cases;
  for (const std::size_t m : row_counts) {
    add_group(cases, suite, fmt::format("per_channel/{}", m), layers,
              [=](const std::string& layer) { return product_race(real_product(layer, m)); });
  }
  return cases;
}

}  // namespace

case_list real() {
  case_list cases;
  for (const std::size_t m : options().rows) {
    for (const auto scales : {weight_scales::per_tensor, weight_scales::per_channel}) {
      add_group(cases, "real", fmt::format("{}/{}", name(scales), m), spread_of_layers(),
                [=](const std::string& layer) {
                  const product p = real_product(layer, m, scales);
                  race result = product_race(p);
                  add_multiplier_peak(result.yardsticks, subject::back_end(), p.multiplications());
                  return result;
                });
    }
  }
  return cases;
}

case_list linear() {
  case_list cases;
  for (const std::size_t m : options().rows) {
    for (const auto form : {layer_form::per_row, layer_form::per_tensor, layer_form::codes}) {
      add_group(
          cases, "linear", fmt::format("{}/{}", name(form), m), spread_of_layers(),
          [=](const std::string& layer) {
            return layer_race(make_layer_problem(load_layer(options().layers, layer, m), form));
          });
    }
  }
  return cases;
}

case_list signs() {
  case_list cases;
  for (const std::size_t m : options().rows) {
    for (const dtype a : {dtype::u8, dtype::s8}) {
      for (const dtype b : {dtype::u8, dtype::s8}) {
        add_group(cases, "signs", fmt::format("{}{}/{}", name(a), name(b), m), few_layers(),
                  [=](const std::string& layer) {
                    return product_race(shifted(real_product(layer, m), a, b));
                  });
      }
    }
  }
  return cases;
}

case_list rows() { return by_row_count("rows", {2, 4, 8, 15}, few_layers()); }

case_list onerow() { return by_row_count("onerow", {1}, spread_of_layers()); }

case_list packing() {
  // oneDNN picks its layout for a row count.
  constexpr std::size_t planned_rows = 128;
  case_list cases;
  for (const b_form form : {b_form::plain, b_form::transposed}) {
    add_group(cases, "packing", name(form), few_layers(), [=](const std::string& layer) {
      product p = real_product(layer, planned_rows);
      p.form = form;
      return packing_race(p);
    });
  }
  return cases;
}

}  // namespace bench::suites
