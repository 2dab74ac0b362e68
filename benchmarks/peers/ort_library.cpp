#include "peers/ort_library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <onnxruntime_cxx_api.h>

#include <cstdlib>
#include <stdexcept>

namespace bench::ort {
namespace {

const OrtApiBase& open_library() {
  if (setenv("ORT_DISABLE_TELEMETRY", "1", 1) != 0) {
    throw std::runtime_error("cannot set ORT_DISABLE_TELEMETRY");
  }
  void* const library = dlopen(ORT_LIBRARY_PATH, RTLD_NOW | RTLD_LOCAL);
  void* const symbol = library == nullptr ? nullptr : dlsym(library, "OrtGetApiBase");
  if (symbol == nullptr) {
    throw std::runtime_error(fmt::format("cannot load ONNX Runtime: {}", dlerror()));
  }
  const OrtApiBase& base = *reinterpret_cast<decltype(&OrtGetApiBase)>(symbol)();
  const OrtApi* const api = base.GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    throw std::runtime_error(fmt::format("ONNX Runtime {} lacks the headers' API version {}",
                                         base.GetVersionString(), ORT_API_VERSION));
  }
  Ort::InitApi(api);
  return base;
}

}  // namespace

const OrtApiBase& load_library() {
  static const OrtApiBase& base = open_library();
  return base;
}

}  // namespace bench::ort
