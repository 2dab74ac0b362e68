#include <ggml-cpp.h>
#include <ggml-cpu.h>
#include <strings.h>

#include <stdexcept>
#include <string_view>

#include "harness/options.hpp"
#include "peers/ggml_cpu.hpp"
#include "peers/peers.hpp"
#include "subject/subject.hpp"

namespace bench::ggml {
namespace {

ggml_type type_of(const gguf_matrix& w) { return static_cast<ggml_type>(w.type); }

ggml_type type_named(const std::string& name) {
  for (int number = 0; number < GGML_TYPE_COUNT; ++number) {
    const auto type = static_cast<ggml_type>(number);
    const char* known = ggml_type_name(type);
    if (known != nullptr && strcasecmp(known, name.c_str()) == 0) return type;
  }
  throw std::runtime_error("ggml has no type " + name);
}

ggml_backend_t backend() {
  load_kernels(subject::back_end());
  static const auto pool = make_pool(options().threads);
  static const ggml_backend_ptr shared = [] {
    ggml_backend_ptr made(ggml_backend_dev_init(cpu(), nullptr));
    cpu_function<ggml_backend_set_n_threads_t>("ggml_backend_set_n_threads")(made.get(),
                                                                             options().threads);
    cpu_function<decltype(&ggml_backend_cpu_set_threadpool)>("ggml_backend_cpu_set_threadpool")(
        made.get(), pool.get());
    return made;
  }();
  return shared.get();
}

ggml_backend_buffer_type_t repacking_buffer_type() {
  const auto extra_types =
      cpu_function<ggml_backend_dev_get_extra_bufts_t>("ggml_backend_dev_get_extra_bufts");
  for (auto* type = extra_types(cpu()); *type != nullptr; ++type) {
    if (std::string_view(ggml_backend_buft_name(*type)) == "CPU_REPACK") return *type;
  }
  throw std::runtime_error("ggml was built without repacking");
}

// A planned graph of one mul_mat. It works in the caller's tensors, apart from repacked weights.
class planned_product {
 public:
  planned_product(const gguf_matrix& w, const tensor& x, const tensor& y, bool repacks) {
    ggml_tensor* weights = matrix(type_of(w), w.k, w.n);
    ggml_tensor* input = matrix(GGML_TYPE_F32, w.k, x.rows());
    ggml_tensor* output = ggml_mul_mat(context_.get(), weights, input);
    place(input, x);
    place(output, y);
    if (repacks) {
      buffers_.emplace_back(
          ggml_backend_alloc_ctx_tensors_from_buft(context_.get(), repacking_buffer_type()));
      if (weights->extra == nullptr) return;  // it names the repacked kernel
      ggml_backend_tensor_set(weights, w.bytes.data(), 0, w.bytes.size_bytes());
    } else {
      place(weights, w.bytes);
    }
    ggml_cgraph* graph = ggml_new_graph(context_.get());
    ggml_build_forward_expand(graph, output);
    plan_ = ggml_backend_graph_plan_create(backend_, graph);
  }
  planned_product(const planned_product&) = delete;
  planned_product& operator=(const planned_product&) = delete;
  ~planned_product() {
    if (has_kernel()) ggml_backend_graph_plan_free(backend_, plan_);
  }

  bool has_kernel() const { return plan_ != nullptr; }

  void run() const {
    if (ggml_backend_graph_plan_compute(backend_, plan_) != GGML_STATUS_SUCCESS) {
      throw std::runtime_error("ggml's mul_mat failed");
    }
  }

 private:
  ggml_tensor* matrix(ggml_type type, std::size_t columns, std::size_t rows) {
    return ggml_new_tensor_2d(context_.get(), type, static_cast<std::int64_t>(columns),
                              static_cast<std::int64_t>(rows));
  }

  void place(ggml_tensor* t, const tensor& memory) {
    operands_.push_back(memory);
    buffers_.emplace_back(ggml_backend_cpu_buffer_from_ptr(memory.data(), memory.size_bytes()));
    ggml_backend_tensor_alloc(buffers_.back().get(), t, memory.data());
  }

  ggml_backend_t backend_ = backend();
  ggml_context_ptr context_{
      ggml_init({3 * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr, true})};
  std::vector<tensor> operands_;
  std::vector<ggml_backend_buffer_ptr> buffers_;
  ggml_backend_graph_plan_t plan_ = nullptr;
};

}  // namespace

std::string version() {
  return std::string(ggml_version()) + " (" + load_kernels(subject::back_end()) + ")";
}

gguf_matrix quantize(const std::string& format, const tensor& weights) {
  const ggml_type type = type_named(format);
  const auto k = static_cast<std::int64_t>(weights.columns());
  const tensor bytes(dtype::u8, {weights.rows(), ggml_row_size(type, k)});
  ggml_quantize_chunk(type, weights.as<float>().data(), bytes.data(), 0,
                      static_cast<std::int64_t>(weights.rows()), k, nullptr);
  return {type, weights.columns(), weights.rows(), bytes};
}

tensor dequantize(const gguf_matrix& w) {
  tensor floats(dtype::f32, {w.n, w.k});
  ggml_get_type_traits(type_of(w))
      ->to_float(w.bytes.data(), floats.as<float>().data(), static_cast<std::int64_t>(w.n * w.k));
  return floats;
}

void add_layer(contenders& peers, const gguf_matrix& w, const tensor& x) {
  for (const bool repacks : {false, true}) {
    const tensor y(dtype::f32, {x.rows(), w.n});
    const auto planned = std::make_shared<planned_product>(w, x, y, repacks);
    if (!planned->has_kernel()) continue;
    peers.push_back(
        writing_to(y, repacks ? "ggml_repacked" : "ggml_plain", [planned] { planned->run(); }));
  }
}

}  // namespace bench::ggml
