"""Runs check_model as a user would, on tiny models. It needs the packages onnx and numpy.

To test a build with another ONNX Runtime, set CHECK_MODEL_BUILD_DIRECTORY to its CMake directory.
"""

import os
import re
import subprocess
import tempfile
import unittest
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import tiny_models
from onnx import TensorProto, numpy_helper

RUN = Path(__file__).resolve().with_name("run")
DEFAULT_BUILD_DIRECTORY = RUN.parents[2] / "build" / "check_model"
BUILD_DIRECTORY = Path(os.getenv("CHECK_MODEL_BUILD_DIRECTORY", DEFAULT_BUILD_DIRECTORY)).resolve()
EXECUTABLE = BUILD_DIRECTORY / "check_model"
AGREED, DISAGREED, FAILED = 0, 1, 2


def setUpModule() -> None:
    """Disable telemetry, and build the program and the mock runtime."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if BUILD_DIRECTORY == DEFAULT_BUILD_DIRECTORY:
        subprocess.run([RUN, "--configure-only"], check=True)
    targets = ["--target", "check_model", "mock_runtime"]
    subprocess.run(["cmake", "--build", BUILD_DIRECTORY, *targets], check=True)


@cache
def get_runtime_version() -> tuple[int, ...]:
    """Return ONNX Runtime's major and minor version, from the program's first line."""
    output = subprocess.run([EXECUTABLE, os.devnull], capture_output=True, text=True).stdout
    return tuple(map(int, re.findall(r"in ONNX Runtime (\d+)\.(\d+)", output)[0]))


class CheckModel(unittest.TestCase):
    """Each test works in a folder of its own, with relative paths that have spaces."""

    def setUp(self) -> None:
        """Make the folder."""
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.model = self.folder / "my models" / "a model.onnx"
        self.model.parent.mkdir()
        self.temporary_directory = self.folder / "temporary_files"
        self.temporary_directory.mkdir()
        self.program = EXECUTABLE
        self.environment = os.environ | {"TMPDIR": str(self.temporary_directory)}

    def inject_fault(self, fault: str) -> None:
        """Make later checks use mock_runtime.cpp with this MOCK_FAULT."""
        library = BUILD_DIRECTORY / "libmock_runtime.so"
        self.environment |= {"LD_PRELOAD": str(library), "MOCK_FAULT": fault}

    def check(self, status: int, *arguments: str) -> str:
        """Check the model, require this exit status, and return all that was printed."""
        command = [str(self.program), str(self.model.relative_to(self.folder)), *arguments]
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, text=True
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        self.assertNotRegex(done.stdout + done.stderr, r"temporary_files|(part|optimized)\.onnx")
        return done.stdout + done.stderr

    @unittest.skipIf(BUILD_DIRECTORY != DEFAULT_BUILD_DIRECTORY, "run uses the default build")
    def test_run_script(self) -> None:
        self.program = RUN
        self.assertIn("a model.onnx does not exist", self.check(FAILED))
        tiny_models.ties(self.model)
        self.check(AGREED)
        self.check(DISAGREED, "--strict")
        # Exit status 2 also covers a crash of ONNX Runtime on an empty tensor.
        tiny_models.qoperator(self.model)
        self.assertIn("check_model: ", self.check(FAILED, "--dim", "batch=0"))
        self.assertEqual(list(self.temporary_directory.iterdir()), [])

    def test_qoperator(self) -> None:
        tiny_models.qoperator(self.model)
        for level in ("none", "all"):
            printed = self.check(AGREED, "--optimization", level, "--dim", "batch=3")
            self.assertIn("\nskipped: 1 QLinearSoftmax\n", printed)
            self.assertRegex(printed, r"\n15 quantized nodes: .* 0 differing, 1 skipped\n")

    def test_qdq_is_checked_as_fused(self) -> None:
        tiny_models.qdq(self.model)
        self.assertRegex(self.check(AGREED, "--shape", "x=1x8x5x6"), "equal +QLinearConv .* 192 v")
        self.assertIn("not checked: 1 Conv", self.check(AGREED, "--optimization", "none"))

    def test_language_model(self) -> None:
        tiny_models.language(self.model)
        printed = self.check(AGREED)
        self.assertRegex(printed, "(equal|close) +(DynamicQuantizeMatMul|MatMulIntegerToFloat)")
        self.assertRegex(printed, "close +MatMulNBits .* 16-bit inputs")
        self.assertIn("0 skipped", printed)
        self.assertRegex(self.check(AGREED, "--optimization", "none"), "equal +MatMulInteger ")

    def test_types_newer_than_libonnx(self) -> None:
        tiny_models.small_types(self.model)
        self.assertRegex(self.check(AGREED), "2 quantized nodes: .* 0 differing, 0 skipped")

    def test_types_that_the_runtime_renumbers(self) -> None:
        tiny_models.two_bit_types(self.model)
        (self.folder / "codes.bin").write_bytes(bytes(range(24)))
        printed = self.check(AGREED, "codes26=codes.bin", "--optimization", "none")
        self.assertIn("6 quantized nodes: 6 equal", printed)

    def test_division_precision_from_opset_23(self) -> None:
        cases: list[tuple[type[np.floating[Any]], dict[str, int]]] = [
            (np.float16, {}),
            (np.float16, {"precision": TensorProto.FLOAT16}),
            (np.float16, {"precision": TensorProto.FLOAT}),
            (np.float32, {}),
            (np.float32, {"precision": TensorProto.FLOAT16}),
        ]
        for opset, (scale_type, attributes) in product((23, 24, 25), cases):
            with self.subTest(opset=opset, scale_type=scale_type, attributes=attributes):
                tiny_models.quantize_halves(self.model, opset, scale_type, **attributes)
                if get_runtime_version() >= (1, 32):
                    self.assertIn("3 quantized nodes: 3 equal", self.check(AGREED))
                elif scale_type == np.float16:  # 1.24 has no kernel for mixed types
                    # 1.24 always divides in binary32, and truncates unless the scales are blocked.
                    printed = self.check(DISAGREED)
                    self.assertEqual(len(re.findall("DIFFERS .* cause: .*trunc", printed)), 2)
                    if attributes.get("precision") == TensorProto.FLOAT:
                        self.assertIn("1 equal", printed)
                    else:
                        self.assertRegex(printed, "DIFFERS .* in FLOAT instead of FLOAT16\n")

    def test_binary32_division_is_close_before_opset_23(self) -> None:
        # 1.24 truncates in the two nodes whose scales are not blocked.
        status, differing_count = (
            (AGREED, 0) if get_runtime_version() >= (1, 32) else (DISAGREED, 2)
        )
        for opset, node_count in ((19, 2), (21, 3)):
            tiny_models.quantize_halves(self.model, opset, np.float16)
            cause = "close .* division in FLOAT instead of FLOAT16, .* only from opset 23"
            self.assertEqual(
                len(re.findall(cause, self.check(status))), node_count - differing_count
            )

    def test_wrong_pool_shape_differs(self) -> None:
        cases: list[tuple[dict[str, Any], str]] = [
            ({"auto_pad": "SAME_UPPER", "dilations": [2, 2]}, "[1, 8, 8, 8]"),
            ({"auto_pad": "SAME_LOWER", "dilations": [9, 9]}, "[1, 8, 8, 8]"),
            ({"kernel_shape": [9, 9], "strides": [2, 2]}, "[1, 8, 0, 0]"),
        ]
        for attributes, expected in cases:
            with self.subTest(attributes=attributes):
                tiny_models.max_pool(self.model, TensorProto.UINT8, **attributes)
                printed = self.check(DISAGREED, "--optimization", "none")
                self.assertIn(f"the operator's definition gives UINT8 {expected}", printed)

    def test_wrong_shape_or_type_differs_for_every_operator(self) -> None:
        tiny_models.independent_operators(self.model)
        printed = self.check(AGREED, "--optimization", "none")
        self.assertRegex(printed, "20 quantized nodes: .* 0 differing, 0 skipped")
        for fault, actual in (("shape", r"\w+ \[1,"), ("empty", r"\w+ \[0,"), ("type", "UINT32")):
            self.inject_fault(fault)
            printed = self.check(DISAGREED, "--optimization", "none")
            self.assertEqual(len(re.findall(f"DIFFERS .* output 0 is {actual}", printed)), 20)

    def test_max_pool_as_only_quantized_node(self) -> None:
        for op, input_type in product(
            ("MaxPool", "NhwcMaxPool"), (TensorProto.UINT8, TensorProto.INT8)
        ):
            tiny_models.max_pool(self.model, input_type, op)
            for level in ("none", "all"):
                printed = self.check(AGREED, "--optimization", level)
                self.assertIn("1 quantized node: 1 equal", printed)
        tiny_models.max_pool(self.model, TensorProto.FLOAT)
        self.assertIn("a model.onnx is not quantized", self.check(FAILED))
        tiny_models.max_pool_in_loop(self.model)
        self.assertRegex(self.check(FAILED), "skipped MaxPool .* Loop")

    def test_config_keys(self) -> None:
        tiny_models.qdq(self.model)
        printed = self.check(AGREED, "--config", "session.disable_quant_qdq=1")
        self.assertIn("not checked: 1 Conv", printed)
        # The header defines this key on two lines. Its value may contain '='.
        self.check(AGREED, "--config", "ep.context_model_external_initializers_file_name=a=b")
        for key in (
            "session.x64quantprecison",
            "Session.x64quantprecision",
            "session.",
            "",
            "ep.cuda.use_arena",
        ):
            self.assertIn(
                f"unknown --config key '{key}'", self.check(FAILED, "--config", f"{key}=1")
            )

    def test_shape_error_names_the_model(self) -> None:
        tiny_models.open_matmul(self.model)
        for arguments in (["--dim", "column_count=5"], ["--shape", "x=3x5"]):
            printed = self.check(FAILED, *arguments)
            self.assertRegex(printed, "cannot run MatMulInteger .* of my models/a model.onnx: ")

    def test_executable_disables_telemetry(self) -> None:
        tiny_models.ties(self.model)
        self.inject_fault("environment")  # which exits before ONNX Runtime starts
        self.environment["ORT_DISABLE_TELEMETRY"] = "0"
        self.assertIn("ORT_DISABLE_TELEMETRY=1\n", self.check(AGREED))
        del self.environment["ORT_DISABLE_TELEMETRY"]
        self.assertIn("ORT_DISABLE_TELEMETRY=1\n", self.check(AGREED))

    def test_control_flow(self) -> None:
        tiny_models.control_flow(self.model)
        for fill, taken, other in (("0", "second", "first"), ("1", "first", "second")):
            printed = self.check(AGREED, "--optimization", "none", "--fill", f"use_cache={fill}")
            self.assertRegex(printed, f"equal +MatMulInteger {taken}")
            self.assertRegex(printed, f"skipped MatMulInteger {other}.* branch")
            self.assertRegex(printed, "skipped MatMulInteger body.* Loop")

    def test_difference_and_cause(self) -> None:
        tiny_models.wrapping(self.model)
        printed = self.check(DISAGREED, "--audit")
        self.assertRegex(printed, r"DIFFERS QLinearConv .* \d+ of 256 values differ.*int32 wrap")
        self.assertIn("arithmetic error", printed)

    def test_ties_fail_only_if_strict(self) -> None:
        tiny_models.ties(self.model)
        self.assertRegex(self.check(AGREED), "close +QLinearAdd .* by up to 1, all next to a")
        self.check(DISAGREED, "--strict")

    def test_input_files(self) -> None:
        tiny_models.language(self.model)
        ids = np.arange(6, dtype=np.int64).reshape(2, 3)
        (self.folder / "input_0.pb").write_bytes(numpy_helper.from_array(ids).SerializeToString())
        ids.tofile(self.folder / "ids.bin")
        self.assertIn("input_ids: INT64 [1, 6] from ids.bin", self.check(AGREED, "ids.bin"))
        raw = ["input_ids=ids.bin", "--shape", "input_ids=2x3"]
        for arguments in (["input_0.pb"], ["."], raw):
            self.assertIn("attention_mask: INT64 [2, 3] from seed", self.check(AGREED, *arguments))

    def test_bad_inputs(self) -> None:
        tiny_models.language(self.model)
        floats = numpy_helper.from_array(np.zeros((2, 3), np.float32)).SerializeToString()
        (self.folder / "floats.pb").write_bytes(floats)
        (self.folder / "cut.pb").write_bytes(floats[:-5])
        (self.folder / "short.bin").write_bytes(bytes(20))
        ids = numpy_helper.from_array(np.zeros((2, 3), np.int64))
        (self.folder / "ids.pb").write_bytes(ids.SerializeToString())
        ids.data_location = TensorProto.EXTERNAL
        (self.folder / "external.pb").write_bytes(ids.SerializeToString())
        truncated = TensorProto(data_type=TensorProto.INT64, dims=[2, 3], raw_data=bytes(8))
        (self.folder / "one_value.pb").write_bytes(truncated.SerializeToString())
        for arguments, message in {
            "external.pb": "external.pb refers to external data",
            "one_value.pb": "one_value.pb does not hold INT64 [2, 3]",
            "--shape ids=2x3": "no input 'ids'",
            "--fill ids=1": "no input 'ids'",
            "--fill input_ids=1x": "not a number",
            "ids.pb --shape input_ids=1x6": "--shape sets input 'input_ids' to [1, 6]",
            "ids.pb --fill input_ids=1": "input 'input_ids' is set twice",
            "input_ids=ids.pb input_ids=ids.pb": "input 'input_ids' is set twice",
            "floats.pb": "must be INT64 [any, any], but is FLOAT [2, 3]",
            "cut.pb": "cut.pb is truncated",
            "short.bin": "short.bin has 20 bytes, but INT64 [1, 2] has 16",
            "absent.pb": "cannot read the input file absent.pb",
            "ids=floats.pb": "no input 'ids'. It has: input_ids, attention_mask",
            "--dim length=3": "They have: [batch, sequence]",
            "--dim batch=-1": "not a length",
            "--fill input_ids=7": "ONNX Runtime cannot run Gather",
            "--fill input_ids=1.5": "its type is INT64",
        }.items():
            self.assertIn(message, self.check(FAILED, *arguments.split()))

    def test_missing_model(self) -> None:
        self.assertIn("a model.onnx does not exist", self.check(FAILED))

    def test_truncated_model(self) -> None:
        whole = tiny_models.qoperator(self.model).read_bytes()
        for length in (0, len(whole) // 2):
            self.model.write_bytes(whole[:length])
            self.assertIn("a model.onnx is truncated", self.check(FAILED))

    def test_missing_weights(self) -> None:
        tiny_models.qdq(self.model).with_name("data").unlink()
        self.assertRegex(self.check(FAILED), "cannot load .*my models/data")

    def test_unquantized_model(self) -> None:
        tiny_models.floats(self.model)
        self.assertIn("a model.onnx is not quantized", self.check(FAILED))


if __name__ == "__main__":
    unittest.main()
