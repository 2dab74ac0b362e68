// All that the .inl files use. They include nothing themselves, because each back end includes
// them inside its own namespace and target region.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "../core/copy_short.hpp"
#include "../core/memory.hpp"
#include "../platform/compiler.hpp"
#include "../platform/ieee.hpp"
#include "between_contract.hpp"
#include "block_contract.hpp"
#include "conv_contract.hpp"
#include "elementwise_contract.hpp"
#include "gemm_contract.hpp"
#include "layer_contract.hpp"
