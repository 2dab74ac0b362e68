// A language model that is ready to run, on qarith or on libllama.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace bench::model {

using text = std::span<const std::int32_t>;

inline constexpr std::size_t max_prompt_tokens = 512;
// The longest text: a prompt and the tokens decoded after it.
inline constexpr std::size_t max_tokens = max_prompt_tokens + 128;

class engine {
 public:
  virtual ~engine() = default;

  // Forgets the text so far.
  virtual void restart() = 0;
  // Continues the text, and returns a row of logits for each of the last `outputs` tokens. They
  // last until the next call.
  virtual std::span<const float> feed(std::span<const std::int32_t> tokens,
                                      std::size_t outputs) = 0;

  virtual std::size_t weight_bytes() const = 0;
  // Since the restart, or 0 if it is not known.
  virtual double seconds_in_layers() const { return 0; }
};

struct machine {
  std::string isa;  // caps qarith's back end, unless it is empty
  int threads = 1;
};

// decoder.cpp
std::string back_end(const machine& on);
std::unique_ptr<engine> load_on_qarith(const std::string& path, const machine& on,
                                       std::size_t input_bits);

// libllama.cpp
enum class attention {
  flash,   // libllama's default, with keys and values in halves
  plain,   // separate products, also in halves
  floats,  // the same in floats
};
// The settings that affect speed without lowering precision. The defaults are libllama's own.
struct libllama_settings {
  bool repack = true;  // ggml's tiled K-quant kernel runs only on weights that are not repacked
  attention attention_kind = attention::flash;
  std::size_t ubatch_size = max_prompt_tokens;

  bool operator==(const libllama_settings&) const = default;
};
std::unique_ptr<engine> load_on_libllama(const std::string& path, const machine& on,
                                         const libllama_settings& chosen);
// The format is Q4_0, Q8_0 or Q4_K_M.
void quantize_file(const std::string& from, const std::string& to, const std::string& format,
                   const machine& on);

}  // namespace bench::model
