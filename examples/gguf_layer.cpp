// From a GGUF tensor's bytes to a layer, used as a model's output layer and as its tied embedding.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <qarith/qarith.hpp>
#include <random>
#include <vector>

namespace {

// What a GGUF reader tells of a tensor. The bytes may as well be a span of a mapped file.
struct gguf_tensor {
  std::int32_t type;    // ggml's number
  std::size_t dims[2];  // the length of a row, then the number of rows
  std::vector<std::uint8_t> bytes;
};

// Stands in for the file: 1000 tokens' vectors of 512 values, as Q4_K.
gguf_tensor token_embeddings() {
  constexpr std::size_t k = 512, n = 1000;
  constexpr auto type = qarith::gguf_type::q4_k;
  std::mt19937 random(1);
  std::vector<float> rows(n * k);
  for (float& value : rows) value = std::normal_distribution<float>(0, 0.05f)(random);
  std::vector<std::uint8_t> bytes(qarith::gguf_bytes(type, {k, n}));
  qarith::quantize_gguf(type, qarith::transposed(qarith::view(rows, {n, k})), bytes);
  return {static_cast<std::int32_t>(type), {k, n}, bytes};
}

}  // namespace

int main() {
  const gguf_tensor tensor = token_embeddings();
  const qarith::linear head(qarith::import_gguf(static_cast<qarith::gguf_type>(tensor.type),
                                                tensor.bytes, {tensor.dims[0], tensor.dims[1]}));

  // A token's own vector gives that token the greatest logit.
  constexpr std::size_t token = 123;
  std::vector<float> x(head.inputs()), logits(head.outputs());
  qarith::dequantize_column(head, token, x);
  head(x, logits);
  const auto best = static_cast<std::size_t>(std::ranges::max_element(logits) - logits.begin());

  std::printf("%zu bytes in the file, %zu in the layer; token %zu predicts %zu\n",
              tensor.bytes.size(), head.size_bytes(), token, best);
  return best == token ? EXIT_SUCCESS : EXIT_FAILURE;
}
