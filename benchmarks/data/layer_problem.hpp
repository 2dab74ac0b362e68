// A whole layer as every contender is given it, and its plain reference.
#pragma once

#include "data/layers.hpp"

namespace bench {

enum class layer_form {
  per_row,     // floats to floats, each row quantized by itself
  per_tensor,  // floats to floats, as DynamicQuantizeMatMul
  codes,       // uint8 to uint8 with no bias, as QLinearMatMul
};

const char* name(layer_form form);

struct layer_problem {
  layer_form form;
  tensor x, bias;
  scaled_operand a;  // x, quantized as a whole
  scaled_operand b;  // per channel
  float y_scale = 1;
  int y_zero_point = 0;

  tensor make_output() const {
    return {form == layer_form::codes ? dtype::u8 : dtype::f32, {x.rows(), bias.size()}};
  }
};

layer_problem make_layer_problem(const layer& real, layer_form form);

tensor reference_layer(const layer_problem& p);

}  // namespace bench
