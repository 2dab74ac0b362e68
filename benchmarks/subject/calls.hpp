// qarith's calls in one form, so that their operands can be given any arrangement.
#pragma once

#include <functional>

#include "harness/case.hpp"
#include "subject/arranged.hpp"

namespace bench::subject {

using views = std::vector<qarith::any_view>;

struct call {
  struct operand {
    qarith::dtype type;
    shape dims;
  };

  std::string name;
  std::vector<operand> operands;  // the last is the output, unless there is a `result`
  std::function<void(const views&)> run;
  std::function<tensor()> result = {};  // of the last run, where that returns a value
  arrangement best = {};                // the layout that the call is made for

  // One arrangement for each operand.
  contender on(const std::string& label, const std::vector<arrangement>& layouts) const;
};

namespace calls {

call quantize(qarith::dtype reals, qarith::dtype codes, const shape& dims,
              qarith::grouping groups = qarith::whole_tensor);
call dequantize(qarith::dtype codes, qarith::dtype reals, const shape& dims,
                qarith::grouping groups = qarith::whole_tensor);
call fill_zero(const shape& dims, qarith::grouping groups);
call calibrate(const shape& dims, qarith::grouping groups);
call observe(const shape& dims);
call dynamic_quantize(const shape& dims, bool by_row);
call quantize_weights(qarith::dtype codes, const shape& dims, qarith::grouping groups);
call requantize(const shape& dims);
call add(const shape& dims, bool multiplies);
call table(const shape& dims);

// The sizes are {batch..., M, K, N}.
call matmul(const shape& sizes, qarith::dtype output = qarith::dtype::int32);
call packed_matmul(const shape& sizes);
call linear(const shape& sizes, qarith::dtype weights);

// Of an image [N, C, H, W].
call conv(const shape& image, std::size_t kernel, std::size_t filters);
call max_pool(const shape& image);

}  // namespace calls
}  // namespace bench::subject
