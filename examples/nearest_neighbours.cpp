// Searches int8 embeddings by cosine similarity. The collection is a layer's weights, with one
// column and one scale for each item, so a search is one call.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <qarith/qarith.hpp>
#include <random>
#include <span>
#include <vector>

namespace {

constexpr std::size_t dimensions = 128;

void normalise_rows(std::vector<float>& rows) {
  for (std::size_t first = 0; first < rows.size(); first += dimensions) {
    const auto row = std::span(rows).subspan(first, dimensions);
    const float length = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0f));
    for (float& value : row) value /= length;
  }
}

}  // namespace

int main() {
  constexpr std::size_t items = 5000;
  const std::vector<std::size_t> planted{7, 1234, 4999};
  std::mt19937 random(1);
  std::normal_distribution<float> normal;

  std::vector<float> embeddings(items * dimensions);
  for (float& value : embeddings) value = normal(random);
  std::vector<float> queries;  // noisy copies of the planted items
  for (const std::size_t item : planted) {
    for (std::size_t d = 0; d < dimensions; ++d) {
      queries.push_back(embeddings[item * dimensions + d] + normal(random));
    }
  }
  normalise_rows(embeddings);
  normalise_rows(queries);

  const qarith::linear index(
      qarith::quantize_weights(transposed(qarith::view(embeddings, {items, dimensions}))));
  std::vector<float> similarities(planted.size() * items);
  index(qarith::view(queries, {planted.size(), dimensions}), similarities);

  std::vector<std::size_t> found;
  for (std::size_t query = 0; query < planted.size(); ++query) {
    const auto row = std::span(similarities).subspan(query * items, items);
    const auto best = std::ranges::max_element(row);
    found.push_back(static_cast<std::size_t>(best - row.begin()));
    std::printf("query %zu: item %zu, similarity %.3f\n", query, found.back(), double{*best});
  }
  return found == planted ? EXIT_SUCCESS : EXIT_FAILURE;
}
