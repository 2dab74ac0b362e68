// ggml's kernels come in one shared library for each kind of CPU.
#pragma once

#include <ggml-backend.h>

#include <memory>
#include <string>

namespace bench::ggml {

// Loads the library that suits this back end of qarith's, or else the best for the CPU, and
// returns its name. Only the first call loads anything.
std::string load_kernels(const std::string& back_end);

ggml_backend_dev_t cpu();

// A function of the loaded library.
template <class Function>
Function cpu_function(const char* name) {
  return reinterpret_cast<Function>(
      ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(cpu()), name));
}

// Without a pool, ggml makes one for every graph that it runs.
std::shared_ptr<ggml_threadpool> make_pool(int threads);

// For ggml's and libllama's logs.
void log_only_errors(ggml_log_level level, const char* text, void* unused);

}  // namespace bench::ggml
