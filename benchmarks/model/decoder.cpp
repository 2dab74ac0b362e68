// Llama's forward pass, with a tied embedding. Every product with weights is a qarith layer.
#include <fmt/core.h>
#include <ggml-cpp.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <qarith/openmp.hpp>
#include <qarith/qarith.hpp>
#include <stdexcept>
#include <vector>

#include "data/tensor.hpp"
#include "model/engine.hpp"
#include "model/floats.hpp"

namespace bench::model {
namespace {

qarith::context context_for(const machine& on) {
  qarith::context made;
  for (const qarith::isa isa : qarith::all_isas) {
    if (on.isa == qarith::name(isa)) made.max_isa = isa;
  }
  made.executor = qarith::openmp_executor(static_cast<std::size_t>(on.threads));
  return made;
}

class gguf_file {
 public:
  explicit gguf_file(const std::string& path) {
    ggml_context* tensors = nullptr;
    header_.reset(gguf_init_from_file(path.c_str(), {.no_alloc = false, .ctx = &tensors}));
    tensors_.reset(tensors);
    if (!header_) throw std::runtime_error("cannot read " + path);
  }

  std::size_t count(const char* key) const { return gguf_get_val_u32(header_.get(), find(key)); }
  float real(const char* key) const { return gguf_get_val_f32(header_.get(), find(key)); }

  std::vector<float> gains(const std::string& name) const {
    const ggml_tensor* t = weights(name);
    return {ggml_get_data_f32(t), ggml_get_data_f32(t) + ggml_nelements(t)};
  }

  qarith::linear layer(const std::string& name, const qarith::context& ctx) const {
    const ggml_tensor* t = weights(name);
    return qarith::linear(qarith::import_gguf(
        static_cast<qarith::gguf_type>(t->type),
        std::span(static_cast<const std::uint8_t*>(t->data), ggml_nbytes(t)),
        {static_cast<std::size_t>(t->ne[0]), static_cast<std::size_t>(t->ne[1])}, ctx));
  }

 private:
  std::int64_t find(const char* key) const {
    const std::int64_t index = gguf_find_key(header_.get(), key);
    if (index < 0) throw std::runtime_error(fmt::format("the model has no {}", key));
    return index;
  }

  const ggml_tensor* weights(const std::string& name) const {
    const ggml_tensor* t = ggml_get_tensor(tensors_.get(), (name + ".weight").c_str());
    if (t == nullptr) throw std::runtime_error("the model has no " + name);
    return t;
  }

  gguf_context_ptr header_;
  ggml_context_ptr tensors_;
};

// Rows of floats, which start on cache lines.
class matrix {
 public:
  matrix() = default;
  matrix(std::size_t rows, std::size_t columns) : values_(dtype::f32, {rows, columns}) {}

  std::size_t columns() const { return values_.columns(); }
  float* operator[](std::size_t row) const { return values_.as<float>().data() + row * columns(); }

 private:
  tensor values_;
};

struct block {
  std::vector<float> attention_gains, feed_forward_gains;
  qarith::linear query, key, value, mix, gate, up, down;
  matrix keys, values;  // a row for each head
};

// The tokens of one call that are still being worked on.
struct row_range {
  std::size_t begin, end;

  std::size_t size() const { return end - begin; }
};

class decoder final : public engine {
 public:
  decoder(const gguf_file& file, const machine& on, std::size_t input_bits)
      : context_(context_for(on)),
        kernels_(qarith::selected_isa(context_) == qarith::isa::avx512_vnni ? wide_kernels
                                                                            : narrow_kernels),
        threads_(on.threads),
        input_bits_(input_bits),
        heads_(file.count("llama.attention.head_count")),
        kv_heads_(file.count("llama.attention.head_count_kv")),
        epsilon_(file.real("llama.attention.layer_norm_rms_epsilon")) {
    const auto layer = [&](const std::string& name) {
      qarith::linear made = file.layer(name, context_);
      weight_bytes_ += made.size_bytes();
      return made;
    };
    embedding_ = layer("token_embd");
    output_gains_ = file.gains("output_norm");
    const std::size_t width = embedding_.inputs();
    if (width != heads_ * head_size)
      throw std::runtime_error("the model's heads have another size");
    for (std::size_t i = 0; i < file.count("llama.block_count"); ++i) {
      const std::string in = fmt::format("blk.{}.", i);
      blocks_.push_back({file.gains(in + "attn_norm"), file.gains(in + "ffn_norm"),
                         layer(in + "attn_q"), layer(in + "attn_k"), layer(in + "attn_v"),
                         layer(in + "attn_output"), layer(in + "ffn_gate"), layer(in + "ffn_up"),
                         layer(in + "ffn_down"), matrix(kv_heads_, max_tokens * head_size),
                         matrix(kv_heads_, max_tokens * head_size)});
    }
    for (matrix* m : {&state_, &normed_, &queries_, &attended_}) *m = {max_tokens, width};
    for (matrix* m : {&keys_, &values_}) *m = {max_tokens, kv_heads_ * head_size};
    for (matrix* m : {&gated_, &up_}) *m = {max_tokens, blocks_.at(0).up.outputs()};
    tabulate_turns(file.real("llama.rope.freq_base"));
  }

  void restart() override {
    position_ = 0;
    in_layers_ = {};
  }

  std::span<const float> feed(std::span<const std::int32_t> tokens, std::size_t outputs) override {
    if (position_ + tokens.size() > max_tokens) throw std::runtime_error("the text is too long");
    const row_range all{0, tokens.size()}, wanted{tokens.size() - outputs, tokens.size()};
    for (std::size_t row = 0; row < all.end; ++row) {
      qarith::dequantize_column(embedding_, static_cast<std::size_t>(tokens[row]),
                                std::span(state_[row], state_.columns()), context_);
    }
    for (const block& b : blocks_) {
      attention(b, all);
      // As in libllama, the last one is left out where no logits need it.
      feed_forward(b, &b == &blocks_.back() ? wanted : all);
    }
    position_ += tokens.size();

    normalize(output_gains_, wanted);
    logits_.resize(outputs * embedding_.outputs());
    apply(embedding_, normed_[wanted.begin], logits_.data(), outputs);
    return logits_;
  }

  std::size_t weight_bytes() const override { return weight_bytes_; }
  double seconds_in_layers() const override { return in_layers_.count(); }

 private:
  enum class result { replaces, adds };

  void attention(const block& b, row_range rows) {
    normalize(b.attention_gains, rows);
    apply(b.query, normed_[0], queries_[0], rows.size());
    apply(b.key, normed_[0], keys_[0], rows.size());
    apply(b.value, normed_[0], values_[0], rows.size());
    for_each(rows, [&](std::size_t row) {
      kernels_.rotate(queries_[row], turns_[position_ + row], queries_.columns());
      kernels_.rotate(keys_[row], turns_[position_ + row], keys_.columns());
      remember(b, row);
    });
    // Later rows see more keys, so the threads take rows in turn.
    const std::size_t group = heads_ / kv_heads_;
#pragma omp parallel for collapse(2) schedule(static, 1) num_threads(threads_)
    for (std::size_t head = 0; head < kv_heads_; ++head) {
      for (std::size_t row = 0; row < rows.end; ++row) {
        const std::size_t column = head * group * head_size;
        kernels_.attend(queries_[row] + column, group, b.keys[head], b.values[head],
                        position_ + row + 1, attended_[row] + column);
      }
    }
    apply(b.mix, attended_[0], state_[0], rows.size(), result::adds);
  }

  void remember(const block& b, std::size_t row) const {
    const std::size_t position = position_ + row, in_page = position % page_size;
    for (std::size_t head = 0; head < kv_heads_; ++head) {
      const float* key = keys_[row] + head * head_size;
      float* page = b.keys[head] + (position - in_page) * head_size;
      for (std::size_t i = 0; i < head_size; ++i) page[i * page_size + in_page] = key[i];
      std::copy_n(values_[row] + head * head_size, head_size,
                  b.values[head] + position * head_size);
    }
  }

  void feed_forward(const block& b, row_range rows) {
    const std::size_t first = rows.begin;
    normalize(b.feed_forward_gains, rows);
    apply(b.gate, normed_[first], gated_[first], rows.size());
    apply(b.up, normed_[first], up_[first], rows.size());
    for_each(rows, [&](std::size_t row) { kernels_.gate(gated_[row], up_[row], up_.columns()); });
    apply(b.down, gated_[first], state_[first], rows.size(), result::adds);
  }

  void normalize(const std::vector<float>& gains, row_range rows) const {
    for_each(rows, [&](std::size_t row) {
      kernels_.rms_norm(state_[row], gains.data(), epsilon_, normed_[row], gains.size());
    });
  }

  void apply(const qarith::linear& layer, const float* x, float* y, std::size_t rows,
             result kind = result::replaces) {
    const auto start = std::chrono::steady_clock::now();
    const auto output = qarith::view(y, {rows, layer.outputs()});
    qarith::linear_call_options options{.input_bits = input_bits_};
    if (kind == result::adds) options.residual = qarith::residual(output);
    layer(qarith::view(x, {rows, layer.inputs()}), output, options, context_);
    in_layers_ += std::chrono::steady_clock::now() - start;
  }

  template <class Body>
  void for_each(row_range rows, const Body& body) const {
    if (rows.size() == 1) return body(rows.begin);
#pragma omp parallel for schedule(static) num_threads(threads_)
    for (std::size_t row = rows.begin; row < rows.end; ++row) body(row);
  }

  void tabulate_turns(double base) {
    for (std::size_t i = 0; i < head_size; i += 2) {
      const double frequency = std::pow(base, -static_cast<double>(i) / head_size);
      for (std::size_t position = 0; position < max_tokens; ++position) {
        const double angle = static_cast<double>(position) * frequency;
        turns_[position][i] = static_cast<float>(std::cos(angle));
        turns_[position][i + 1] = static_cast<float>(std::sin(angle));
      }
    }
  }

  qarith::context context_;
  const float_kernels& kernels_;
  int threads_;
  std::size_t input_bits_, heads_, kv_heads_;
  float epsilon_;

  qarith::linear embedding_;
  std::vector<block> blocks_;
  std::vector<float> output_gains_;
  matrix turns_{max_tokens, head_size};
  std::size_t weight_bytes_ = 0;

  // A row for each token of a call.
  matrix state_, normed_, queries_, keys_, values_, attended_, gated_, up_;
  std::vector<float> logits_;
  std::size_t position_ = 0;
  std::chrono::duration<double> in_layers_{};
};

}  // namespace

std::string back_end(const machine& on) {
  std::string name = qarith::name(qarith::selected_isa(context_for(on)));
  if (!on.isa.empty() && on.isa != name)
    throw std::runtime_error("this CPU has no back end " + on.isa);
  return name;
}

std::unique_ptr<engine> load_on_qarith(const std::string& path, const machine& on,
                                       std::size_t input_bits) {
  return std::make_unique<decoder>(gguf_file(path), on, input_bits);
}

}  // namespace bench::model
