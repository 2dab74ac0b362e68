// All of qarith::compiled.
#define QARITH_IMPLEMENTATION
#include <qarith/qarith.hpp>
