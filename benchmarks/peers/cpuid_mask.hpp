// ONNX Runtime and XNNPACK have no cap on the instruction set. Under --isa=avx2 this process asks
// Linux to trap its CPUID instructions, and answers them as a CPU with nothing beyond AVX2 would.
#pragma once

namespace bench {

// False without the flag, and where the kernel or the CPU cannot trap CPUID.
bool cpuid_is_masked();

}  // namespace bench
