// Seeded tensors of any type whose axes lie in memory in any order, with or without gaps.
#pragma once

#include <qarith/qarith.hpp>
#include <string>
#include <vector>

#include "data/tensor.hpp"

namespace bench::subject {

struct arrangement {
  shape order = {};         // the axes, outermost first; empty for row-major
  std::size_t padding = 0;  // elements after each innermost line
  std::size_t step = 1;     // between the elements of a line

  std::string name() const;  // as "1.0+3", or "0.1*2"
};

class arranged {
 public:
  // The values are bell-shaped, and depend only on the type and the shape.
  arranged(qarith::dtype type, const shape& dims, const arrangement& how);

  const qarith::any_view& view() const { return view_; }

  // The bits of each element, in row-major order.
  tensor bits() const;

 private:
  tensor storage_;
  qarith::any_view view_;
};

}  // namespace bench::subject
