/// @file
/// Brings in every operator.
///
/// By default each file that calls an operator compiles it. To compile the library just once, link
/// the CMake target `qarith::compiled`. Without CMake, define `QARITH_SEPARATE_COMPILATION` in
/// every file, and in one of them `QARITH_IMPLEMENTATION` too, before including this header.
#pragma once

#include "audit.hpp"
#include "calibrate.hpp"
#include "context.hpp"
#include "conv.hpp"
#include "elementwise.hpp"
#include "encoding.hpp"
#include "error.hpp"
#include "import.hpp"
#include "linear.hpp"
#include "matmul.hpp"
#include "options.hpp"
#include "pool.hpp"
#include "quantize.hpp"
#include "quantized.hpp"
#include "types.hpp"
#include "version.hpp"
#include "view.hpp"
