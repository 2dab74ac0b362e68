// How a layer hands its product to a residual, whose code only a program that makes one compiles.
#pragma once

#include "../../entry.hpp"
#include "../../kernels/layer_contract.hpp"
#include "../parts.hpp"
#include "../product.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// One tile of a convolution.
struct written_images {
  const tensor& y;      // what the product writes: the tile of the output, or a copy of it
  const shape& origin;  // the index in the output of the tile's first element
  bool x_is_channels_last;
};

struct residual_site {
  const product& p;
  const output_options& options;
  const output_kernels& kernels;
  const encoded_tensor& y;  // as the caller gave it
  const shape& result;
  const written_images* images;  // null for a linear layer
  const context& ctx;
  void (*run)(const void* closure, const epilogue&) = nullptr;
  const void* closure = nullptr;
};

// Calls body(epilogue) with an epilogue that adds the residual.
template <class Body>
void with_residual(const residual_state& residual, residual_site site, const Body& body) {
  site.closure = &body;
  site.run = [](const void* f, const epilogue& out) { (*static_cast<const Body*>(f))(out); };
  residual.run(residual, &site);
}

}  // namespace qarith::detail::inline QARITH_BUILD
