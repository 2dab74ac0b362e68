"""Save a real language model and a text, for the benchmark.

F32.gguf holds the weights as llama.cpp lays them out, with no tokenizer. tokens.txt holds the
token ids of sentences.txt.
"""

import argparse
import json
from pathlib import Path
from typing import Any, TypeAlias

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors import deserialize
from tokenizers import Tokenizer

Floats: TypeAlias = NDArray[np.float32]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def download(name: str) -> Path:
    """Fetch one of the model's files."""
    return Path(hf_hub_download(MODEL, name))


def read_weights() -> dict[str, Floats]:
    """Widen the checkpoint's bfloat16 tensors, which is exact."""
    weights = {}
    for name, tensor in deserialize(download("model.safetensors").read_bytes()):
        if tensor["dtype"] != "BF16":
            raise ValueError(f"{name} is {tensor['dtype']}, not BF16")
        bits = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16
        weights[name] = bits.view(np.float32).reshape(tensor["shape"])
    return weights


def pair_halves(weights: Floats, head_size: int) -> Floats:
    """Make neighbours of the outputs that RoPE turns together, which start half a head apart."""
    halves = weights.reshape(-1, 2, head_size // 2, weights.shape[1])
    return halves.swapaxes(1, 2).reshape(weights.shape)


def save_model(path: Path, config: dict[str, Any]) -> None:
    """Write the model in floats."""
    head_size = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in sorted(read_weights().items()):
        known = names.get_name(name, try_suffixes=(".weight",))
        if known is None:
            raise ValueError(f"GGUF has no name for {name}")
        rotated = name.endswith(("q_proj.weight", "k_proj.weight"))
        writer.add_tensor(known, pair_halves(weights, head_size) if rotated else weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def save_tokens(path: Path) -> None:
    """Write the text's token ids, one on a line."""
    text = Path(__file__).with_name("sentences.txt").read_text("utf-8")
    ids = Tokenizer.from_file(str(download("tokenizer.json"))).encode(text).ids
    path.write_text("".join(f"{token}\n" for token in ids), "utf-8")


def main() -> None:
    """Capture the model and the text into the folder named on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the files go")
    folder: Path = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    save_model(folder / "F32.gguf", json.loads(download("config.json").read_text("utf-8")))
    save_tokens(folder / "tokens.txt")


if __name__ == "__main__":
    main()
