// An integer matrix product as every contender is given it, and its plain reference.
#pragma once

#include "data/tensor.hpp"

namespace bench {

struct operand {
  tensor codes;
  int zero_point = 0;
};

// The same centred values in another 8-bit type: codes and zero point move by 128 together.
operand shifted(const operand& from, dtype type);

enum class b_form {
  packed,      // known ahead: prepared outside the clock
  plain,       // arrives with each call as [..., K, N]
  transposed,  // arrives with each call as [N, K]
};

const char* name(b_form form);

struct product {
  operand a;  // [..., M, K]
  operand b;  // [..., K, N] whatever the form, with the same batch as a
  b_form form = b_form::packed;

  tensor make_output() const;
  std::size_t multiplications() const { return a.codes.size() * b.codes.columns(); }
  // The codes of b, laid out as the form says.
  tensor stored_b() const { return form == b_form::transposed ? transpose(b.codes) : b.codes; }
};

product shifted(const product& from, dtype a_type, dtype b_type);

// The operands' types, such as "u8s8".
std::string signs(const product& p);

tensor reference_product(const product& p);

}  // namespace bench
