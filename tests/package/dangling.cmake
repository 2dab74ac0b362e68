include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)

set(program "#include <qarith/qarith.hpp>
using namespace qarith;
using floats = std::vector<float>;
using bytes = std::vector<std::uint8_t>;
floats make_floats();
")

# Each function is one line, so a diagnostic's line number identifies it.
function(add_function expectation text)
  string(APPEND program "${text} // ${expectation}\n")
  set(program "${program}" PARENT_SCOPE)
endfunction()

add_function(dangles "output_options f1() { floats b; return {.bias = b}; }")
add_function(dangles "output_options f2() { floats b; return {.bias = view(b)}; }")
add_function(dangles "output_options f3() { float b[2]; return {.bias = std::span(b)}; }")
add_function(dangles "void f4() { output_options o{.bias = std::span<const float>(make_floats())}; }")
add_function(dangles "void f5() { auto v = view(std::span<const float>(make_floats()), {2, 2}); }")
add_function(dangles "auto f6() { floats x; return transposed(view(x, {2, 2})); }")
add_function(dangles "auto f7() { bytes x; return quantized(view_channels_last(x, {1, 1, 1}), encoding<std::uint8_t>{}); }")
add_function(dangles "auto f8() { bytes x; return view_as<int4>(x, {2}); }")
add_function(dangles "matmul_options f9() { bytes z; return {.a_zero_point = per_row(z)}; }")
add_function(dangles "linear_call_options f10() { floats r; return {.residual = residual(r)}; }")
add_function(dangles "audit_options f11() { floats a; return {.original_a = a}; }")
add_function(dangles "auto f12() { shape s; return s.dims(); }")
add_function(dangles "auto f13() { any_encoding e; return e.scales(); }")
add_function(dangles "void f14(conv& c) { std::span<const std::size_t> d = c.output_shape({1}).dims(); }")
add_function(dangles "auto f15() { bytes x; return view(x, dtype::int8, {2}); }")
add_function(valid "output_options g1() { return {.bias = make_floats()}; }")
add_function(valid "output_options g2() { auto v = view(make_floats()); return {.bias = v}; }")
add_function(valid "output_options g3(std::span<float> b) { return {.bias = b}; }")
add_function(valid "output_options g4() { std::vector<float16> b; return {.bias = b}; }")
add_function(valid "auto g5(floats& x) { auto v = view(x, {2, 2}); return transposed(v); }")
add_function(valid "auto g6() { floats w, b; return linear(quantize_weights(view(w, {1, 1})), {.bias = b}); }")
add_function(valid "auto g7() { floats x; return view(std::move(x)); }")
add_function(valid "void g8(floats& x) { auto t = transposed(view(x, {3, 2})); auto c = channels_last(x); }")
add_function(valid "void g9(bytes& x, any_encoding e) { auto a = quantized(x, e); auto b = transposed(quantized(view(x), e)); }")
add_function(valid "void g10(floats& x, std::span<int> z) { auto r = residual(x, relu); auto s = residual(view(x)); auto c = per_column(z); }")

file(WRITE ${WORK}/dangling.cpp "${program}")
execute_process(
  COMMAND ${CXX} -std=c++20 -I${ROOT}/include -DQARITH_SEPARATE_COMPILATION -fsyntax-only dangling.cpp
  WORKING_DIRECTORY ${WORK} ERROR_VARIABLE output RESULT_VARIABLE status)
if(NOT status EQUAL 0 OR NOT output MATCHES warning)
  message(FATAL_ERROR "The program must compile, with warnings:\n${output}")
endif()
file(STRINGS ${WORK}/dangling.cpp lines)
set(line_number 0)
foreach(line IN LISTS lines)
  math(EXPR line_number "${line_number} + 1")
  set(actual valid)
  if(output MATCHES "dangling.cpp:${line_number}:[0-9]+: warning: [^\n]*(dangling|return-stack)")
    set(actual dangles)
  endif()
  if(line MATCHES "// (dangles|valid)$" AND NOT CMAKE_MATCH_1 STREQUAL actual)
    message(SEND_ERROR "The compiler's result is '${actual}' for: ${line}")
  endif()
endforeach()
