// Turns the benchmark's options and tensors into qarith's arguments.
#pragma once

#include <qarith/qarith.hpp>

#include "data/tensor.hpp"

namespace bench::subject {

// How every timed call runs. Contenders look it up at each call: see on_one_thread.
const qarith::context& context();

template <class T>
auto view_of(const tensor& t) {
  return qarith::view(t.as<T>().data(), std::span<const std::size_t>(t.dims()));
}

}  // namespace bench::subject
