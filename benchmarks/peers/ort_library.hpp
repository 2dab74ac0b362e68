// Loads ONNX Runtime at run time, so that its telemetry is disabled before any of its code runs.
#pragma once

struct OrtApiBase;

namespace bench::ort {

// The first call sets ORT_DISABLE_TELEMETRY=1 and then loads the shared library. It modifies the
// environment, so it must precede the creation of any thread.
const OrtApiBase& load_library();

}  // namespace bench::ort
