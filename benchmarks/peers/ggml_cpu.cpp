#include "peers/ggml_cpu.hpp"

#include <fmt/core.h>
#include <ggml-cpu.h>

#include <map>
#include <stdexcept>

namespace bench::ggml {
namespace {

std::string load(const std::string& back_end) {
  ggml_log_set(log_only_errors, nullptr);
  const std::map<std::string, std::string> variants{
      {"avx2", "haswell"}, {"avx_vnni", "alderlake"}, {"avx512_vnni", "icelake"}};
  if (const auto found = variants.find(back_end); found != variants.end()) {
    const std::string path = fmt::format("{}/libggml-cpu-{}.so", GGML_LIBRARY_DIR, found->second);
    if (ggml_backend_load(path.c_str()) != nullptr) return found->second;
  }
  ggml_backend_load_all_from_path(GGML_LIBRARY_DIR);
  return "its best for the CPU";
}

}  // namespace

std::string load_kernels(const std::string& back_end) {
  static const std::string loaded = load(back_end);
  return loaded;
}

ggml_backend_dev_t cpu() {
  ggml_backend_dev_t device = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
  if (device == nullptr) throw std::runtime_error("no kernels of ggml's in " GGML_LIBRARY_DIR);
  return device;
}

std::shared_ptr<ggml_threadpool> make_pool(int threads) {
  ggml_threadpool_params params = ggml_threadpool_params_default(threads);
  return {cpu_function<decltype(&ggml_threadpool_new)>("ggml_threadpool_new")(&params),
          cpu_function<decltype(&ggml_threadpool_free)>("ggml_threadpool_free")};
}

void log_only_errors(ggml_log_level level, const char* text, void* /*unused*/) {
  if (level == GGML_LOG_LEVEL_ERROR) fmt::print(stderr, "{}", text);
}

}  // namespace bench::ggml
