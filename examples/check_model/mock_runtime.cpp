// A library for test.py, loaded with LD_PRELOAD, that injects the fault named by MOCK_FAULT:
//   environment  prints ORT_DISABLE_TELEMETRY and exits, in place of starting ONNX Runtime
//   shape        prepends an axis of length 1 to each output whose name starts with "main."
//   empty        prepends an axis of length 0 instead
//   type         gives those outputs the element type UINT32
#include <dlfcn.h>
#include <onnxruntime_c_api.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

namespace {

const OrtApiBase* real_base = nullptr;
const OrtApi* real_api = nullptr;

std::string_view get_fault() { return std::getenv("MOCK_FAULT"); }

void require_success(const OrtStatus* status) {
  if (status != nullptr) std::abort();
}

OrtStatus* print_telemetry_setting(OrtLoggingLevel, const char*, const OrtThreadingOptions*,
                                   OrtEnv**) noexcept {
  const char* const setting = std::getenv("ORT_DISABLE_TELEMETRY");
  std::printf("ORT_DISABLE_TELEMETRY=%s\n", setting != nullptr ? setting : "");
  std::exit(EXIT_SUCCESS);
}

// Replaces `value` with an uninitialized tensor whose shape or type is wrong.
void corrupt_output(OrtValue*& value) {
  OrtTensorTypeAndShapeInfo* info = nullptr;
  ONNXTensorElementDataType type{};
  std::size_t rank = 0;
  require_success(real_api->GetTensorTypeAndShape(value, &info));
  require_success(real_api->GetTensorElementType(info, &type));
  require_success(real_api->GetDimensionsCount(info, &rank));
  std::vector<std::int64_t> dims(rank);
  require_success(real_api->GetDimensions(info, dims.data(), rank));
  real_api->ReleaseTensorTypeAndShapeInfo(info);
  real_api->ReleaseValue(value);

  if (get_fault() == "type") {
    type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32;
  } else {
    dims.insert(dims.begin(), get_fault() == "empty" ? 0 : 1);
  }
  OrtAllocator* allocator = nullptr;
  require_success(real_api->GetAllocatorWithDefaultOptions(&allocator));
  require_success(
      real_api->CreateTensorAsOrtValue(allocator, dims.data(), dims.size(), type, &value));
}

OrtStatus* run_with_fault(OrtSession* session, const OrtRunOptions* options,
                          const char* const* input_names, const OrtValue* const* inputs,
                          std::size_t input_count, const char* const* output_names,
                          std::size_t output_count, OrtValue** outputs) noexcept {
  OrtStatus* const status = real_api->Run(session, options, input_names, inputs, input_count,
                                          output_names, output_count, outputs);
  for (std::size_t i = 0; status == nullptr && i < output_count; ++i) {
    // A node's constant inputs are fetched as outputs too.
    const std::string_view name = output_names[i];
    if (name.starts_with("main.") && !name.contains("constant")) corrupt_output(outputs[i]);
  }
  return status;
}

const OrtApi* get_mock_api(std::uint32_t version) noexcept {
  real_api = real_base->GetApi(version);
  static OrtApi api = *real_api;
  api.Run = run_with_fault;
  if (get_fault() == "environment") api.CreateEnvWithGlobalThreadPools = print_telemetry_setting;
  return &api;
}

}  // namespace

const OrtApiBase* OrtGetApiBase() noexcept {
  real_base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(RTLD_NEXT, "OrtGetApiBase"))();
  static const OrtApiBase base{get_mock_api, real_base->GetVersionString};
  return &base;
}
