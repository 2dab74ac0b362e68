// Seeded files of weights in every format. They are made from integers alone, and the golden hashes
// depend on both lists of forms.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "oracle/imports.hpp"

namespace test {

using oracle::file_format;
using oracle::real_type;
using oracle::weight_file;

enum class zeros { packed, absent, real };
enum class group_order { no_g_idx, in_order, shuffled, unequal };

struct file_form {
  file_format format;
  std::size_t bits;
  std::int64_t group_size;
  group_order order = group_order::no_g_idx;
  real_type scale_type = real_type::half;
  zeros zero_points = zeros::packed;
  // For GGUF: where a block has its halves, and how many.
  int ggml_type = 0;
  std::size_t block_bytes = 0, halves_at = 0, halves = 0;

  // Several blocks, the last of them short if the format allows that.
  std::size_t usual_k() const {
    return format != file_format::gguf ? 171 : group_size == 32 ? 160 : 512;
  }

  std::string name() const {
    std::string text = "form";
    for (const int part : {static_cast<int>(format), static_cast<int>(bits),
                           static_cast<int>(group_size), static_cast<int>(order),
                           static_cast<int>(scale_type), static_cast<int>(zero_points), ggml_type})
      text.append(" ").append(std::to_string(part));
    return text;
  }
};

inline std::vector<file_form> gguf_forms() {
  const auto form = [](int type, std::size_t bits, std::size_t bytes, std::size_t at,
                       std::size_t halves) {
    return file_form{
        file_format::gguf, bits, bytes > 100 ? 256 : 32, {}, {}, {}, type, bytes, at, halves};
  };
  using namespace oracle;
  return {form(q4_0, 4, 18, 0, 1),  form(q4_1, 4, 20, 0, 2),   form(q5_0, 5, 22, 0, 1),
          form(q5_1, 5, 24, 0, 2),  form(q8_0, 8, 34, 0, 1),   form(q4_k, 4, 144, 0, 2),
          form(q5_k, 5, 176, 0, 2), form(q6_k, 6, 210, 208, 1)};
}

inline std::vector<file_form> grouped_forms() {
  using enum file_format;
  using enum group_order;
  using enum real_type;
  std::vector<file_form> forms{
      {awq, 4, 32}, {awq, 4, 128, no_g_idx, bfloat}, {awq, 4, -1, no_g_idx, single}, {awq, 4, 24}};
  for (const std::size_t bits : {2U, 4U, 8U}) {
    forms.insert(forms.end(), {{gptq_v1, bits, 32},
                               {gptq_v2, bits, 128, in_order, single},
                               {gptq_v1, bits, 64, shuffled},
                               {gptq_v2, bits, 32, unequal},
                               {gptq_v1, bits, 20, unequal, bfloat},
                               {gptq_v1, bits, -1},
                               {gptq_v2, bits, -1, in_order},
                               {nbits, bits, 16, no_g_idx, single},
                               {nbits, bits, 32, no_g_idx, half, zeros::absent},
                               {nbits, bits, 32, no_g_idx, half, zeros::real},
                               {nbits, bits, 256, no_g_idx, single, zeros::real},
                               {nbits, bits, 64, shuffled, half},
                               {nbits, bits, 16, unequal, single, zeros::real}});
  }
  return forms;
}

inline std::vector<file_form> all_forms() {
  std::vector<file_form> forms = gguf_forms();
  for (const file_form& form : grouped_forms()) forms.push_back(form);
  return forms;
}

// Whether a GPTQ file has the zero-point fields of a symmetric checkpoint of the other version.
inline bool is_mislabeled_gptq(const weight_file& f) {
  const bool is_v1 = f.format == file_format::gptq_v1;
  if ((!is_v1 && f.format != file_format::gptq_v2) || f.zero_points.empty()) return false;
  const std::size_t row_bits = (f.n * f.bits + 31) / 32 * 32;
  for (std::size_t bit = 0; bit < 8 * f.zero_points.size(); bit += f.bits) {
    const int value = f.zero_points[bit / 8] >> bit % 8 & ((1 << f.bits) - 1);
    if (bit % row_bits < f.n * f.bits && value != (1 << (f.bits - 1)) - (is_v1 ? 0 : 1))
      return false;
  }
  return true;
}

// Codes are random bytes unless `code_byte` is given, and zero points unless `zero_byte` is. Scales
// are finite and of either sign. Halves take every exponent.
template <class Random>
weight_file random_file(Random& random, const file_form& form, std::size_t k, std::size_t n,
                        int code_byte = -1, int zero_byte = -1) {
  const auto fill = [&](std::size_t count, int byte) {
    oracle::bytes data(count, static_cast<std::uint8_t>(byte));
    for (std::size_t i = 0; byte < 0 && i < count; ++i)
      data[i] = static_cast<std::uint8_t>(random.size(0, 255));
    return data;
  };
  const auto reals = [&](std::size_t count) {
    const std::size_t width = form.scale_type == real_type::single ? 4 : 2;
    oracle::bytes data = fill(count * width, -1);
    for (std::size_t i = width - 1; i < data.size(); i += width) {
      const std::size_t top =
          form.scale_type == real_type::half ? random.size(0, 0x7B) : random.size(0x3A, 0x41);
      data[i] = static_cast<std::uint8_t>((data[i] & 0x80U) | top);
    }
    return data;
  };
  const auto ceiling = [](std::size_t a, std::size_t b) { return (a + b - 1) / b; };
  const std::size_t size =
      form.group_size < 0 ? std::max<std::size_t>(k, 1) : static_cast<std::size_t>(form.group_size);
  const std::size_t groups = ceiling(k, size), bits = form.bits;
  weight_file f{form.format,
                form.ggml_type,
                k,
                n,
                bits,
                form.group_size,
                form.scale_type,
                form.zero_points == zeros::real};
  if (form.format == file_format::gguf) {
    f.codes = fill(n * groups * form.block_bytes, code_byte);
    for (std::size_t i = 0; i < n * groups; ++i)
      std::ranges::copy(reals(form.halves), &f.codes[i * form.block_bytes + form.halves_at]);
    return f;
  }
  f.scales = reals(groups * n);
  if (form.format == file_format::nbits) {
    f.codes = fill(n * groups * size * bits / 8, code_byte);
    if (form.zero_points == zeros::real) f.zero_points = reals(groups * n);
    if (form.zero_points == zeros::packed)
      f.zero_points = fill(n * ceiling(groups * bits, 8), zero_byte);
  } else {
    f.codes = fill(form.format == file_format::awq ? k * n / 2 : 4 * ceiling(k * bits, 32) * n,
                   code_byte);
    f.zero_points = fill(4 * groups * ceiling(n * bits, 32), zero_byte);
    // import_gptq would reject these fields, so change the first one.
    if (is_mislabeled_gptq(f)) f.zero_points[0] ^= 1;
  }
  for (std::size_t i = 0; form.order != group_order::no_g_idx && i < k; ++i) {
    std::size_t g = form.order == group_order::unequal ? random.size(0, groups - 1) : i / size;
    if (form.order == group_order::unequal && g == 1) g = 0;  // so one is empty, and one overfull
    f.g_idx.push_back(static_cast<std::int32_t>(g));
    if (form.order == group_order::shuffled) std::swap(f.g_idx[i], f.g_idx[random.size(0, i)]);
  }
  return f;
}

}  // namespace test
