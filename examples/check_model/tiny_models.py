"""Builds small ONNX models, with seeded weights, for the tests of check_model."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

MICROSOFT = "com.microsoft"
INT4, UINT2, INT2 = 22, 25, 26  # newer than Debian's onnx package


class Graph:
    """A graph under construction. Its methods return the names of the tensors that they add."""

    def __init__(self, name: str = "main") -> None:
        """Start empty. The name keeps its tensors apart from those of other graphs."""
        self.proto = onnx.GraphProto(name=name)
        self.random = np.random.default_rng(0)

    def input(self, name: str, dims: list[int | str], kind: int = TensorProto.FLOAT) -> str:
        """Declare an input."""
        self.proto.input.append(helper.make_tensor_value_info(name, kind, dims))
        return name

    def constant(self, values: NDArray[Any] | np.generic) -> str:
        """Add an initializer."""
        name = f"{self.proto.name}.constant{len(self.proto.initializer)}"
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def weights(self, *dims: int) -> str:
        """Add int8 weights of 7 bits, whose products saturate on no CPU."""
        return self.constant(self.random.integers(-63, 64, dims, np.int8))

    def scales(self, *dims: int) -> str:
        """Add scales that all differ."""
        return self.constant(self.random.uniform(0.002, 0.004, dims).astype(np.float32))

    def by_channel(self, channels: int) -> list[str]:
        """Add the scales and zero points of symmetric weights."""
        return [self.scales(channels), self.constant(np.zeros(channels, np.int8))]

    def encoding(self, scale: float, zero_point: int = 120) -> list[str]:
        """Add the scale and zero point of uint8 codes."""
        return [self.constant(np.float32(scale)), self.constant(np.uint8(zero_point))]

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        """Add a node with one output."""
        name = f"{self.proto.name}.{op}{len(self.proto.node)}"
        self.proto.node.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def qdq(self, x: str, scale: float) -> str:
        """Quantize and dequantize."""
        encoding = self.encoding(scale)
        return self.node("DequantizeLinear", self.node("QuantizeLinear", x, *encoding), *encoding)

    def returning(self, *outputs: str) -> onnx.GraphProto:
        """Declare the outputs, and leave their types to be inferred."""
        self.proto.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        return self.proto

    def save(self, path: Path, *outputs: str, external: bool = False, opset: int = 21) -> Path:
        """Write the model, with a newer format and opset than Debian's libonnx knows."""
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid(MICROSOFT, 1)]
        model = helper.make_model(self.returning(*outputs), opset_imports=opsets, ir_version=10)
        onnx.save(model, str(path), save_as_external_data=external, location="data")
        return path


def qoperator(path: Path) -> Path:
    """A CNN with each QOperator node that is replayed, and one that is not."""
    g = Graph()
    e, fine = g.encoding(0.0317), g.encoding(0.0113)
    x = g.node("QuantizeLinear", g.input("x", ["batch", 4, 9, 9]), *e)
    bias = g.constant(np.arange(8, dtype=np.int32) * 100)
    w = [g.weights(8, 2, 3, 3), *g.by_channel(8)]
    x = g.node("QLinearConv", x, *e, *w, *fine, bias, group=2, pads=[1, 0, 1, 2], strides=[1, 2])
    x = g.node("MaxPool", x, kernel_shape=[2, 2], auto_pad="SAME_UPPER")
    gate = g.node("QLinearSigmoid", x, *fine, *e, domain=MICROSOFT)
    leaky = g.node("QLinearLeakyRelu", x, *fine, *e, alpha=0.3, domain=MICROSOFT)
    product = g.node("QLinearMul", x, *fine, gate, *e, *fine, domain=MICROSOFT)
    total = g.node("QLinearAdd", product, *fine, leaky, *e, *e, domain=MICROSOFT)
    x = g.node("QLinearConcat", *e, total, *e, x, *fine, axis=-3, domain=MICROSOFT)
    x = g.node("QLinearAveragePool", x, *e, *fine, kernel_shape=[3, 3], domain=MICROSOFT)
    x = g.node("Flatten", g.node("QLinearGlobalAveragePool", x, *fine, *fine, domain=MICROSOFT))
    x = g.node("QLinearMatMul", x, *fine, g.weights(16, 8), *g.by_channel(8), *fine)
    w = [g.weights(8, 8), *g.by_channel(8)]
    logits = g.node("QGemm", x, *fine, *w, bias, transB=1, alpha=0.7, domain=MICROSOFT)
    x = g.node("QGemm", x, *fine, *w, bias, *fine, domain=MICROSOFT)
    x = g.node("QLinearSoftmax", x, *fine, *fine, opset=13, domain=MICROSOFT)
    return g.save(path, logits, g.node("DequantizeLinear", x, *fine))


def qdq(path: Path) -> Path:
    """A convolution in QDQ form, with its weights in a file of their own."""
    g = Graph()
    w = g.node("DequantizeLinear", g.weights(16, 8, 3, 3), *g.by_channel(16), axis=0)
    y = g.node("Conv", g.qdq(g.input("x", [1, 8, "height", "width"]), 0.03), w)
    return g.save(path, g.qdq(y, 0.03), external=True)


def dynamic_layer(g: Graph, x: str) -> str:
    """Add a layer of width 32, as ONNX Runtime's dynamic quantizer writes it."""
    codes, scale, zero = (f"{g.proto.name}.{part}" for part in ("codes", "scale", "zero"))
    g.proto.node.append(helper.make_node("DynamicQuantizeLinear", [x], [codes, scale, zero]))
    sums = g.node("MatMulInteger", codes, g.weights(32, 32), zero)
    floats = g.node("Cast", sums, to=TensorProto.FLOAT)
    return g.node("Mul", floats, g.node("Mul", scale, g.scales(32)))


def language(path: Path) -> Path:
    """An embedding of seven tokens, a dynamic layer, and MatMulNBits at two levels of accuracy."""
    g = Graph()
    ids = g.input("input_ids", ["batch", "sequence"], TensorProto.INT64)
    mask = g.input("attention_mask", ["batch", "sequence"], TensorProto.INT64)
    table = numpy_helper.from_array(g.random.normal(size=(7, 32)).astype(np.float32))
    x = g.node("Gather", g.node("Constant", value=table), ids)
    mask = g.node("Unsqueeze", mask, g.constant(np.array([2])))
    x = dynamic_layer(g, g.node("Mul", x, g.node("Cast", mask, to=TensorProto.FLOAT)))
    for level in (0, 4):
        w = [g.constant(g.random.integers(0, 256, (32, 1, 16), np.uint8)), g.scales(32)]
        sizes = {"K": 32, "N": 32, "bits": 4, "block_size": 32, "accuracy_level": level}
        x = g.node("MatMulNBits", x, *w, domain=MICROSOFT, **sizes)
    return g.save(path, x)


def small_types(path: Path) -> Path:
    """Halves quantized to int4 in blocks, and back."""
    g = Graph()
    scales = g.constant(g.random.uniform(0.2, 0.4, (3, 2)).astype(np.float16))
    x = g.input("x", [3, 32], TensorProto.FLOAT16)
    x = g.node("QuantizeLinear", x, scales, block_size=16, output_dtype=INT4)
    return g.save(path, g.node("DequantizeLinear", x, scales, block_size=16))


def two_bit_types(path: Path) -> Path:
    """Floats quantized to UINT2 and INT2 and back, and an input of each type."""
    g = Graph()
    x, scale = g.input("x", [3, 32]), g.constant(np.float32(0.7))
    outputs = []
    for code_type in (UINT2, INT2):
        quantized = g.node("QuantizeLinear", x, scale, output_dtype=code_type)
        for codes in (quantized, g.input(f"codes{code_type}", [3, 32], code_type)):
            outputs.append(g.node("DequantizeLinear", codes, scale))
    return g.save(path, *outputs, opset=25)


def control_flow(path: Path) -> Path:
    """A dynamic layer in each branch of an If, and one in a Loop."""
    g, first, second, body = Graph(), Graph("first"), Graph("second"), Graph("body")
    x = g.node(
        "If",
        g.input("use_cache", [1], TensorProto.BOOL),
        then_branch=first.returning(dynamic_layer(first, g.input("x", [4, 32]))),
        else_branch=second.returning(dynamic_layer(second, "x")),
    )
    body.input("step", [], TensorProto.INT64)
    again = body.node("Identity", body.input("again", [], TensorProto.BOOL))
    steps = body.returning(again, dynamic_layer(body, x))
    return g.save(path, g.node("Loop", g.constant(np.int64(2)), "", body=steps))


def wrapping(path: Path) -> Path:
    """A convolution whose bias takes its sums beyond int32, where ONNX Runtime wraps on any CPU."""
    g = Graph()
    x = g.input("x", [1, 8, 6, 6], TensorProto.UINT8)
    bias = g.constant(np.full(16, 2**31 - 100, np.int32))
    w = [g.weights(16, 8, 3, 3), *g.by_channel(16)]
    return g.save(path, g.node("QLinearConv", x, *g.encoding(1), *w, *g.encoding(1e5), bias))


def ties(path: Path) -> Path:
    """An addition with many ties, which ONNX Runtime rounds with an odd zero point added."""
    g = Graph()
    a, b = (g.input(name, [256], TensorProto.UINT8) for name in "ab")
    e = g.encoding(0.5)
    return g.save(path, g.node("QLinearAdd", a, *e, b, *e, *g.encoding(1, 127), domain=MICROSOFT))


def quantize_halves(
    path: Path, opset: int, scale_type: type[np.floating[Any]], **attributes: int
) -> Path:
    """QuantizeLinear of float16 per tensor, per axis and, from opset 21, in blocks."""
    g = Graph()
    x = g.input("x", [64, 64], TensorProto.FLOAT16)
    outputs = []
    for dims, block_size in (((), 0), ((64,), 0), ((64, 4), 16))[: 3 if opset >= 21 else 2]:
        scales = g.constant(g.random.uniform(0.02, 0.03, dims).astype(scale_type))
        zero_points = g.constant(np.zeros(dims, np.int8))
        blocks = {"block_size": block_size} if block_size else {}
        outputs.append(g.node("QuantizeLinear", x, scales, zero_points, **blocks, **attributes))
    return g.save(path, *outputs, opset=opset)


def max_pool(path: Path, input_type: int, op: str = "MaxPool", **attributes: Any) -> Path:
    """One pooling node on an input of shape [1, 8, 8, 8]."""
    g = Graph()
    x = g.input("x", [1, 8, 8, 8], input_type)
    domain = "" if op == "MaxPool" else MICROSOFT
    return g.save(path, g.node(op, x, domain=domain, **{"kernel_shape": [2, 2], **attributes}))


def max_pool_in_loop(path: Path) -> Path:
    """A uint8 MaxPool in the body of a Loop."""
    g, body = Graph(), Graph("body")
    x = g.input("x", [1, 2, 4, 4], TensorProto.UINT8)
    body.input("step", [], TensorProto.INT64)
    condition = body.node("Identity", body.input("condition", [], TensorProto.BOOL))
    graph = body.returning(condition, body.node("MaxPool", x, kernel_shape=[2, 2]))
    return g.save(path, g.node("Loop", g.constant(np.int64(2)), "", body=graph))


def independent_operators(path: Path) -> Path:
    """One node of each of the 20 replayed operators. No node reads the output of another."""
    g = Graph()
    e = g.encoding(0.0317)
    image = g.input("image", [2, 4, 5, 6], TensorProto.UINT8)
    matrix = g.input("matrix", [3, 32], TensorProto.UINT8)
    batch = g.input("batch", [2, 1, 3, 32], TensorProto.UINT8)
    x = g.input("x", [3, 32])
    w, kernel = [g.weights(32, 8), *g.by_channel(8)], [g.weights(8, 4, 3, 2), *g.by_channel(8)]
    packed = [g.constant(g.random.integers(0, 256, (8, 1, 16), np.uint8)), g.scales(8)]
    row = g.constant(np.arange(6, dtype=np.uint8))
    g.node("QuantizeLinear", x, *e)
    g.node("DequantizeLinear", matrix, *e)
    g.node("DynamicQuantizeLinear", x)
    g.proto.node[-1].output.extend(["scale", "zero_point"])
    g.node("MatMulInteger", batch, g.weights(5, 32, 8))
    g.node("QLinearMatMul", batch, *e, *w, *e)
    g.node("ConvInteger", image, kernel[0], strides=[2, 1], pads=[0, 1, 2, 0])
    g.node("QLinearConv", image, *e, *kernel, *e, dilations=[1, 2])
    g.node("MaxPool", image, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1)
    g.proto.node[-1].output.append("indices")
    add_node = partial(g.node, domain=MICROSOFT)
    add_node("QGemm", matrix, *e, *w)
    add_node("MatMulIntegerToFloat", matrix, w[0], e[0], w[1])
    add_node("DynamicQuantizeMatMul", x, *w)
    add_node("MatMulNBits", x, *packed, K=32, N=8, bits=4, block_size=32)
    add_node("NhwcMaxPool", image, kernel_shape=[2, 3])
    add_node("QLinearAveragePool", image, *e, *e, kernel_shape=[3, 2], channels_last=1)
    add_node("QLinearGlobalAveragePool", image, *e, *e, channels_last=1)
    add_node("QLinearAdd", row, *e, image, *e, *e)
    add_node("QLinearMul", image, *e, row, *e, *e)
    add_node("QLinearSigmoid", image, *e, *e)
    add_node("QLinearLeakyRelu", image, *e, *e)
    add_node("QLinearConcat", *e, image, *e, image, *e, axis=-1)
    return g.save(path, *(node.output[0] for node in g.proto.node))


def open_matmul(path: Path) -> Path:
    """A MatMulInteger whose input has no declared lengths, but needs 32 columns."""
    g = Graph()
    x = g.input("x", ["row_count", "column_count"], TensorProto.UINT8)
    return g.save(path, g.node("MatMulInteger", x, g.weights(32, 8)))


def floats(path: Path) -> Path:
    """A model that is not quantized."""
    g = Graph()
    return g.save(path, g.node("MatMul", g.input("x", [2, 8]), g.scales(8, 8)))
