include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)

set(program "#include <qarith/qarith.hpp>
using namespace qarith;
// Every other float of an array, which has all the look of a range.
struct every_other {
  const float* data() const;
  std::size_t size() const;
};
template <class T> using v = const tensor_view<T>&;
")

# The statement must not compile, and its only error must be a line that holds the rule.
macro(require_refused statement rule)
  list(APPEND rules "${rule}")
  list(LENGTH rules count)
  string(APPEND program "void f${count}(v<float> x, v<double> d, v<std::int8_t> s, v<std::uint8_t> u,
       v<const std::uint8_t> fixed, v<std::int16_t> wide, v<std::int32_t> sums,
       encoding<std::uint8_t> e, const linear& layer) {
  ${statement};
}
")
endmacro()

require_refused("encoding<float> bad" "codes are int4, uint4, int8_t")
require_refused("quantize_linear(d, e, u)" "takes float or int32_t")
require_refused("quantize_linear(x, e, s)" "must have the same type")
require_refused("quantize_linear(x, e, fixed)" "must not be const")
require_refused("quantize_linear(x, encoding<std::int32_t>{}, sums)" "4, 8 or 16 bits")
require_refused("dequantize_linear(u, e, d)" "gives floats")
require_refused("quantized(wide, e)" "must have the same type")
require_refused("per_axis<std::int8_t>(0, d)" "scales are floats")
require_refused("matmul_integer(wide, s, sums)" "int8_t or uint8_t codes")
require_refused("matmul_integer(u, s, x)" "accumulators are int32_t")
require_refused("matmul_integer(u, s, sums, {.a_zero_point = per_column(u)})" "a takes per_row")
require_refused("calibrate_symmetric<std::int8_t>(d)" "real values are floats")
require_refused("matmul_integer(tensor_view<float8_e5m2>(), s, sums)" "int8_t or uint8_t codes")
require_refused("layer(tensor_view<float8_e5m2>(), x)" "takes floats or halves, or quantized")
require_refused("(void)static_cast<bfloat16>(1.5F)" "not made by a cast")
require_refused("(void)float8_e4m3fn{2}" "not made by a cast")
require_refused("std::vector<float16> halves(d.data(), d.data() + 1)" "not made by a cast")
require_refused("(void)float16(bfloat16())" "not made by a cast")
require_refused("layer(u, x)" "takes floats or halves, or quantized")
require_refused("layer(x, u)" "the output is floats or halves, or quantized")
require_refused("layer(every_other{}, x)" "do not make a contiguous range")
require_refused("view(std::initializer_list<float>{1, 2})" "cannot be kept alive")
require_refused("view(static_cast<void*>(x.data()), {1})" "needs view.pointer, dtype")
require_refused("std::vector<float> y; view(&y, dtype::float32, {1})" "not its address")
require_refused("view(d.data(), dtype::float32, {1})" "no dtype has elements like these")

file(WRITE ${WORK}/wrong.cpp "${program}")
if(CXX MATCHES clang)
  set(all_errors -ferror-limit=0)
endif()
execute_process(COMMAND ${CXX} -std=c++20 -I${ROOT}/include ${all_errors} -fsyntax-only wrong.cpp
  WORKING_DIRECTORY ${WORK} ERROR_VARIABLE output)
string(REPLACE ";" "," output "${output}")
string(REGEX MATCHALL "error: [^\n]*" errors "${output}")
foreach(rule IN LISTS rules)
  set(matching ${errors})
  list(FILTER matching INCLUDE REGEX "qarith: .*${rule}")
  if(NOT matching)
    message(FATAL_ERROR "No error holds '${rule}':\n${output}")
  endif()
  list(GET matching 0 line)
  list(FIND errors "${line}" at)
  list(REMOVE_AT errors ${at})
endforeach()
if(errors)
  message(FATAL_ERROR "There are other errors too: ${errors}")
endif()
