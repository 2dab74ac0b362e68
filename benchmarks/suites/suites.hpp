// The suites, in the order in which they run. Each prints one table.
#pragma once

#include <array>

#include "harness/case.hpp"

namespace bench::suites {

// real_layers.cpp
case_list real();
case_list linear();
case_list signs();
case_list rows();
case_list onerow();
case_list packing();

// synthetic_products.cpp
case_list gaussian();
case_list uniform();
case_list fresh();
case_list stream();
case_list unpacked();
case_list narrow_layers();
case_list tiny();

// conversions.cpp
case_list quantize();
case_list dequantize();
case_list dynamic();

// blocked.cpp
case_list blocked();
case_list blocked_conversions();

// number_types.cpp
case_list small_codes();
case_list halves();

// gguf.cpp
case_list gguf();
case_list gguf_stream();
case_list gguf_import();

// networks.cpp
case_list convolutions();
case_list pointwise();
case_list planar_convolutions();
case_list between_layers();
case_list networks();

// ../subject/corners.cpp
case_list corners();
case_list drawn_corners();

// audits.cpp
case_list audits();

inline constexpr std::array all{real,           linear,
                                signs,          gaussian,
                                uniform,        fresh,
                                rows,           onerow,
                                stream,         unpacked,
                                narrow_layers,  tiny,
                                packing,        quantize,
                                dequantize,     dynamic,
                                blocked,        blocked_conversions,
                                small_codes,    halves,
                                gguf,           gguf_stream,
                                gguf_import,    convolutions,
                                pointwise,      planar_convolutions,
                                between_layers, networks,
                                corners,        drawn_corners,
                                audits};

}  // namespace bench::suites
