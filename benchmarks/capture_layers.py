"""Save the operands of every weight matmul in two real models, for the benchmark.

Each layer becomes <model>.<block>.<kind>.layer, little-endian: three uint32 (rows, K, N),
then float32 activations [rows, K], weights [K, N] and bias [N].
"""

import argparse
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

# ONNX Runtime reads this variable when it loads, so it is set before the import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

Floats: TypeAlias = NDArray[np.float32]

ROWS = 512
MINILM = "Xenova/all-MiniLM-L6-v2"
MINILM_KINDS = {
    "attention/self/query": "query",
    "attention/self/key": "key",
    "attention/self/value": "value",
    "attention/output/dense": "attn_out",
    "intermediate/dense": "ffn_up",
    "output/dense": "ffn_down",
}
GPT2 = "distilbert/distilgpt2"
GPT2_KINDS = {
    "attn.c_attn": "qkv",
    "attn.c_proj": "attn_out",
    "mlp.c_fc": "ffn_up",
    "mlp.c_proj": "ffn_down",
}
GPT2_BLOCKS = 6
GPT2_HEADS = 12


@dataclass(frozen=True)
class Layer:
    """The operands of one `activations @ weights + bias`."""

    name: str
    activations: Floats
    weights: Floats
    bias: Floats

    def save(self, folder: Path) -> None:
        """Write the first ROWS rows in the format that this module's docstring gives."""
        if len(self.activations) < ROWS:
            message = f"{self.name}: {len(self.activations)} tokens are fewer than {ROWS}"
            raise ValueError(message)
        with (folder / f"{self.name}.layer").open("wb") as file:
            np.array([ROWS, *self.weights.shape], "<u4").tofile(file)
            for values in (self.activations[:ROWS], self.weights, self.bias):
                values.astype("<f4").tofile(file)


def tokenize(model: str, text: str) -> list[int]:
    """Return the model's tokens for the text, neither padded nor cut."""
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return list(tokenizer.encode(text).ids)


def minilm_layers(sentences: list[str]) -> Iterator[Layer]:
    """Run MiniLM on one sentence at a time, with each matmul's input as an extra output."""
    model = onnx.load(hf_hub_download(MINILM, "onnx/model.onnx"))
    constants = {t.name: onnx.numpy_helper.to_array(t) for t in model.graph.initializer}
    matmuls = [n for n in model.graph.node if n.op_type == "MatMul" and n.input[1] in constants]
    taps = sorted({node.input[0] for node in matmuls})
    model.graph.output.extend(onnx.ValueInfoProto(name=tap) for tap in taps)
    session = onnxruntime.InferenceSession(model.SerializeToString())

    rows: dict[str, list[Floats]] = {tap: [] for tap in taps}
    for sentence in sentences:
        ids = np.array([tokenize(MINILM, sentence)], np.int64)
        feed = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        for tap, batch in zip(taps, session.run(taps, feed), strict=True):
            rows[tap].append(batch[0])

    for node in matmuls:
        block, path = re.findall(r"layer\.(\d+)/(.+)/MatMul", node.name)[0]
        yield Layer(
            f"minilm.{block}.{MINILM_KINDS[path]}",
            np.concatenate(rows[node.input[0]]),
            constants[node.input[1]],
            constants[f"encoder.layer.{block}.{path.replace('/', '.')}.bias"],
        )


def causal_attention(qkv: Floats) -> Floats:
    """Mix each token's values with those of the tokens before it."""
    tokens = len(qkv)
    query, key, value = qkv.reshape(tokens, 3, GPT2_HEADS, -1).transpose(1, 2, 0, 3)
    scores = query @ key.transpose(0, 2, 1) / query.shape[-1] ** 0.5
    scores = np.where(np.tri(tokens, dtype=bool), scores, -np.inf)
    shares = np.exp(scores - scores.max(-1, keepdims=True))
    mixed = shares / shares.sum(-1, keepdims=True) @ value
    return np.asarray(mixed.transpose(1, 0, 2).reshape(tokens, -1), np.float32)


def gelu(x: Floats) -> Floats:
    """Apply GELU in the tanh form that GPT-2 was trained with."""
    inner = (2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)
    return np.asarray(0.5 * x * (1 + np.tanh(inner)), np.float32)


def gpt2_layers(sentences: list[str]) -> list[Layer]:
    """Run distilgpt2 on the sentences as one text; numpy spares a dependency on torch."""
    tensors = load_file(hf_hub_download(GPT2, "model.safetensors"))
    layers: list[Layer] = []

    def parameters(block: int, part: str) -> tuple[Floats, Floats]:
        prefix = f"transformer.h.{block}.{part}"
        return tensors[f"{prefix}.weight"], tensors[f"{prefix}.bias"]

    def norm(block: int, part: str, x: Floats) -> Floats:
        gain, bias = parameters(block, part)
        unit = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return np.asarray(unit * gain + bias, np.float32)

    def dense(block: int, part: str, x: Floats) -> Floats:
        weights, bias = parameters(block, part)
        layers.append(Layer(f"gpt2.{block}.{GPT2_KINDS[part]}", x, weights, bias))
        return x @ weights + bias

    ids = tokenize(GPT2, " ".join(sentences))[:ROWS]
    x = tensors["transformer.wte.weight"][ids] + tensors["transformer.wpe.weight"][: len(ids)]
    for block in range(GPT2_BLOCKS):
        qkv = dense(block, "attn.c_attn", norm(block, "ln_1", x))
        x = x + dense(block, "attn.c_proj", causal_attention(qkv))
        hidden = dense(block, "mlp.c_fc", norm(block, "ln_2", x))
        x = x + dense(block, "mlp.c_proj", gelu(hidden))
    return layers


def main() -> None:
    """Capture both models into the folder named on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the .layer files go")
    folder: Path = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    sentences = Path(__file__).with_name("sentences.txt").read_text("utf-8").splitlines()
    for capture in (minilm_layers, gpt2_layers):
        for layer in capture(sentences):
            layer.save(folder)


if __name__ == "__main__":
    main()
