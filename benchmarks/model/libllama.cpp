#include <llama-cpp.h>

#include <filesystem>
#include <map>
#include <stdexcept>

#include "model/engine.hpp"
#include "peers/ggml_cpu.hpp"

namespace bench::model {
namespace {

void start(const machine& on) {
  ggml::load_kernels(back_end(on));
  llama_log_set(ggml::log_only_errors, nullptr);
  llama_backend_init();
}

class libllama final : public engine {
 public:
  libllama(const std::string& path, int threads, const libllama_settings& chosen)
      : pool_(ggml::make_pool(threads)) {
    llama_model_params loading = llama_model_default_params();
    loading.load_mode = LLAMA_LOAD_MODE_NONE;  // a mapped file would count repacked weights twice
    loading.use_extra_bufts = chosen.repack;
    model_.reset(llama_model_load_from_file(path.c_str(), loading));
    if (!model_) throw std::runtime_error("libllama cannot load " + path);

    llama_context_params running = llama_context_default_params();
    running.n_ctx = running.n_batch = max_tokens;
    running.n_ubatch = static_cast<std::uint32_t>(chosen.ubatch_size);
    running.n_threads = running.n_threads_batch = threads;
    const attention kind = chosen.attention_kind;
    running.flash_attn_type =
        kind == attention::flash ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    if (kind == attention::floats) running.type_k = running.type_v = GGML_TYPE_F32;
    context_.reset(llama_init_from_model(model_.get(), running));
    if (!context_) throw std::runtime_error("libllama cannot run " + path);
    llama_attach_threadpool(context_.get(), pool_.get(), pool_.get());
    batch_.reset(llama_batch_ext_init(context_.get()));
  }

  void restart() override {
    llama_memory_clear(llama_get_memory(context_.get()), false);
    position_ = 0;
  }

  std::span<const float> feed(std::span<const std::int32_t> tokens, std::size_t outputs) override {
    llama_batch_ext_clear(batch_.get());
    for (std::size_t i = 0; i < tokens.size(); ++i, ++position_) {
      const std::int32_t index = llama_batch_ext_add_token(batch_.get(), 0, tokens[i]);
      llama_batch_ext_set_pos(batch_.get(), index, &position_);
      llama_batch_ext_set_output_logits(batch_.get(), index, i + outputs >= tokens.size());
    }
    if (llama_process(context_.get(), LLAMA_PROCESS_TYPE_DECODE, batch_.get()) != 0) {
      throw std::runtime_error("libllama failed to decode");
    }
    const auto words = llama_vocab_n_tokens(llama_model_get_vocab(model_.get()));
    return {llama_get_logits(context_.get()), outputs * static_cast<std::size_t>(words)};
  }

  std::size_t weight_bytes() const override { return llama_model_size(model_.get()); }

 private:
  std::shared_ptr<ggml_threadpool> pool_;
  llama_model_ptr model_;
  llama_context_ptr context_;
  llama_batch_ext_ptr batch_;
  llama_pos position_ = 0;
};

}  // namespace

std::unique_ptr<engine> load_on_libllama(const std::string& path, const machine& on,
                                         const libllama_settings& chosen) {
  start(on);
  return std::make_unique<libllama>(path, on.threads, chosen);
}

void quantize_file(const std::string& from, const std::string& to, const std::string& format,
                   const machine& on) {
  const std::map<std::string, llama_ftype> types{{"Q4_0", LLAMA_FTYPE_MOSTLY_Q4_0},
                                                 {"Q8_0", LLAMA_FTYPE_MOSTLY_Q8_0},
                                                 {"Q4_K_M", LLAMA_FTYPE_MOSTLY_Q4_K_M}};
  start(on);
  llama_model_quantize_params params = llama_model_quantize_default_params();
  params.ftype = types.at(format);
  params.nthread = on.threads;
  const std::string unfinished = to + ".part";
  if (llama_model_quantize(from.c_str(), unfinished.c_str(), &params) != 0) {
    throw std::runtime_error("libllama cannot quantize " + from);
  }
  std::filesystem::rename(unfinished, to);
}

}  // namespace bench::model
