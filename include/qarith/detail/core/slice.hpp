// A box of a tensor's elements, as a tensor.
#pragma once

#include <cstddef>

#include "tensor.hpp"

namespace qarith::detail::inline QARITH_BUILD {

// The elements of `whole` from the index `origin` on, in the shape `dims`. Each must fill whole
// bytes.
class tensor_slice : public tensor {
 public:
  tensor_slice(const tensor& whole, const shape& origin, const shape& dims) : tensor(whole) {
    if (dims == whole.dims()) return;
    sliced_ = strided(dims, whole.layout->strides);
    layout = &sliced_;
    for (std::size_t i = 0; sliced_.size != 0 && i < dims.rank(); ++i) {
      data += bytes_for(origin[i] * whole.layout->strides[i], type);
    }
  }
  tensor_slice(const tensor_slice&) = delete;
  tensor_slice& operator=(const tensor_slice&) = delete;

 private:
  detail::layout sliced_ = empty_layout;
};

}  // namespace qarith::detail::inline QARITH_BUILD
