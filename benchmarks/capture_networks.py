"""Save three image classifiers as ONNX Runtime quantizes them, for the benchmark.

Each becomes <name>.onnx: QOperator nodes on uint8 activations, and int8 weights with a scale for
each output channel. photograph.floats is one input, float32 [1, 3, 224, 224], little-endian.
"""

import argparse
import os
import tempfile
from pathlib import Path
from typing import TypeAlias

# ONNX Runtime reads this variable when it loads, so it is set before the import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import skimage.data
import skimage.transform
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnxruntime import quantization
from safetensors.numpy import load_file

Floats: TypeAlias = NDArray[np.float32]

SIDE = 224
PHOTOGRAPHS = ("chelsea", "coffee", "astronaut", "rocket", "immunohistochemistry")
MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)
# The stride of the first block of each of MobileNetV2's stages.
MOBILENET_STRIDES = (1, 2, 2, 2, 1, 2, 1)


class Graph:
    """A float ONNX graph that is built from a timm checkpoint, which spares a need for torch."""

    def __init__(self, model: str) -> None:
        """Download the weights."""
        self.tensors = load_file(hf_hub_download(model, "model.safetensors"))
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def has(self, part: str) -> bool:
        """Say whether the checkpoint has weights under this name."""
        return any(key.startswith(f"{part}.") for key in self.tensors)

    def constant(self, name: str, values: Floats) -> str:
        """Add an initializer, and return its name."""
        self.constants.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def node(self, op: str, name: str, inputs: list[str], **attributes: int | list[int]) -> str:
        """Add a node whose output has its name, and return that."""
        node = onnx.helper.make_node(op, inputs, [name], name)
        node.attribute.extend(onnx.helper.make_attribute(*item) for item in attributes.items())
        self.nodes.append(node)
        return name

    def conv(self, x: str, name: str, norm: str, stride: int = 1) -> str:
        """Add a convolution with the batch normalization after it folded in."""
        weights = self.tensors[f"{name}.weight"]
        gain = self.tensors[f"{norm}.weight"] / np.sqrt(self.tensors[f"{norm}.running_var"] + 1e-5)
        bias = self.tensors[f"{norm}.bias"] - gain * self.tensors[f"{norm}.running_mean"]
        side = weights.shape[-1]
        operands = [
            x,
            self.constant(f"{name}.w", weights * gain[:, None, None, None]),
            self.constant(f"{name}.b", bias),
        ]
        return self.node(
            "Conv",
            name,
            operands,
            kernel_shape=[side] * 2,
            strides=[stride] * 2,
            pads=[side // 2] * 4,
            group=len(weights) if name.endswith("conv_dw") else 1,
        )

    def relu(self, x: str) -> str:
        """Add a ReLU."""
        return self.node("Relu", f"{x}.relu", [x])

    def relu6(self, x: str) -> str:
        """Add a clip to [0, 6]."""
        limits = [self.constant(f"{x}.{limit}", np.array(limit, np.float32)) for limit in (0, 6)]
        return self.node("Clip", f"{x}.relu6", [x, *limits])

    def classify(self, x: str, name: str) -> onnx.ModelProto:
        """End with the average of each channel and a dense layer, and return the model."""
        x = self.node("Flatten", "flatten", [self.node("GlobalAveragePool", "average", [x])])
        dense = [
            self.constant(key, self.tensors[key]) for key in (f"{name}.weight", f"{name}.bias")
        ]
        self.node("Gemm", "logits", [x, *dense], transB=1)
        declare = onnx.helper.make_tensor_value_info
        graph = onnx.helper.make_graph(
            self.nodes,
            name,
            [declare("image", onnx.TensorProto.FLOAT, [1, 3, SIDE, SIDE])],
            [declare("logits", onnx.TensorProto.FLOAT, [1, 1000])],
            self.constants,
        )
        opsets = [onnx.helper.make_opsetid("", 13)]
        return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)


def resnet(model: str) -> onnx.ModelProto:
    """Build a ResNet, with basic blocks or bottlenecks."""
    g = Graph(model)
    x = g.relu(g.conv("image", "conv1", "bn1", 2))
    x = g.node("MaxPool", "maxpool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    blocks = [(stage, i) for stage in range(1, 5) for i in range(6) if g.has(f"layer{stage}.{i}")]
    for stage, i in blocks:
        block = f"layer{stage}.{i}"
        stride = 2 if stage > 1 and i == 0 else 1
        skip = x
        if g.has(f"{block}.downsample"):
            skip = g.conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        strides = [1, stride, 1] if g.has(f"{block}.conv3") else [stride, 1]
        for n, step in enumerate(strides, 1):
            x = g.conv(x if n == 1 else g.relu(x), f"{block}.conv{n}", f"{block}.bn{n}", step)
        x = g.relu(g.node("Add", f"{block}.add", [x, skip]))
    return g.classify(x, "fc")


def mobilenet(model: str) -> onnx.ModelProto:
    """Build MobileNetV2."""
    g = Graph(model)
    x = g.relu6(g.conv("image", "conv_stem", "bn1", 2))
    x = g.relu6(g.conv(x, "blocks.0.0.conv_dw", "blocks.0.0.bn1"))
    x = g.conv(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2")
    blocks = [(stage, i) for stage in range(1, 7) for i in range(4) if g.has(f"blocks.{stage}.{i}")]
    for stage, i in blocks:
        block = f"blocks.{stage}.{i}"
        stride = MOBILENET_STRIDES[stage] if i == 0 else 1
        y = g.relu6(g.conv(x, f"{block}.conv_pw", f"{block}.bn1"))
        y = g.relu6(g.conv(y, f"{block}.conv_dw", f"{block}.bn2", stride))
        y = g.conv(y, f"{block}.conv_pwl", f"{block}.bn3")
        x = y if i == 0 else g.node("Add", f"{block}.add", [y, x])
    return g.classify(g.relu6(g.conv(x, "conv_head", "bn2")), "classifier")


def photograph(name: str) -> Floats:
    """Return the middle square of one of scikit-image's photographs, as the networks take it."""
    pixels = getattr(skimage.data, name)()
    side = min(pixels.shape[:2])
    top, left = ((length - side) // 2 for length in pixels.shape[:2])
    square = skimage.transform.resize(pixels[top : top + side, left : left + side], (SIDE, SIDE))
    return np.ascontiguousarray(((square - MEAN) / DEVIATION).transpose(2, 0, 1)[None], np.float32)


class Photographs(quantization.CalibrationDataReader):  # type: ignore[misc]
    """Gives ONNX Runtime's quantizer each photograph once."""

    def __init__(self) -> None:
        """Start at the first."""
        self.feeds = iter([{"image": photograph(name)} for name in PHOTOGRAPHS])

    def get_next(self) -> dict[str, Floats] | None:
        """Return the next input, or None after the last."""
        return next(self.feeds, None)


def main() -> None:
    """Save the networks into the folder named on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the files go")
    folder: Path = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    photograph(PHOTOGRAPHS[0]).astype("<f4").tofile(folder / "photograph.floats")
    models = {
        "resnet18": resnet("timm/resnet18.a1_in1k"),
        "resnet50": resnet("timm/resnet50.a1_in1k"),
        "mobilenetv2": mobilenet("timm/mobilenetv2_100.ra_in1k"),
    }
    with tempfile.TemporaryDirectory() as scratch:
        for name, model in models.items():
            floats = Path(scratch) / f"{name}.onnx"
            onnx.save(model, floats)
            quantization.quantize_static(
                floats,
                folder / f"{name}.onnx",
                Photographs(),
                quant_format=quantization.QuantFormat.QOperator,
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
            )


if __name__ == "__main__":
    main()
