"""Print the tables of docs/performance.md as Markdown, from the CSV files of benchmarks/run.

A figure is a geometric mean, with the worst case in brackets. Rows with no cases are left out.
"""

import argparse
import re
from collections.abc import Callable
from statistics import geometric_mean
from typing import TypeAlias

from results import Case, Machine, add_input_argument, list_model_labels, read_results

Results: TypeAlias = dict[Machine, list[Case]]
Selector: TypeAlias = Callable[[Case], bool]

# Each row's regular expression matches the start of "<case name> [<group>]".
BASELINE_TABLES = {
    "Matrix multiplication": {
        "transformer layers: `linear` by default": r"linear/.*/per_row/",
        "`linear`, per tensor": r"linear/.*/per_tensor/",
        "`linear`, int8 input and output": r"linear/.*/codes/",
        "`matmul_integer`, packed": r"real/",
        "the same on one row": r"onerow/",
        "attention, 12 heads of 128 x 64": r"unpacked/12x128x",
        "full-range noise": r"uniform/",
        "`linear` with K and N of 64 or less": r"narrow/",
    },
    "Convolution, elementwise and pooling operators": {
        "convolution: 3 x 3 at stride 1, on 14 x 14 and up": r"conv/.*\[3x3 stride 1",
        "depthwise": r"conv/.*\[depthwise",
        "the others": r"conv/.*\[other",
        "1 x 1, with 100 to 500 channels": r"pointwise/",
        "add": r"between/add/",
        "multiply": r"between/multiply/",
        "pooling and tables": r"between/(?!add/|multiply/)",
    },
    "Blocked weights": {
        "GGUF weights: one row, in cache": r"gguf/.*\[one row, in cache",
        "2 to 16 rows": r"gguf/.*\[2 to 16 rows",
        "128 rows and up": r"gguf/.*\[128 rows and up",
        "4-bit weights against MatMulNBits: one row": r"blocked/.*/1\]",
        "the same, 8 rows": r"blocked/.*/8\]",
        "the same, 128 rows and up": r"blocked/.*/(128|512)\]",
    },
    "Conversions": {
        "quantize, with one scale": r"quantize/per_tensor/",
        "dequantize, with one scale": r"dequantize/per_tensor/",
        "both, per axis": r"(de)?quantize/(?!per_tensor/)",
        "`dynamic_quantize_linear`": r"dynamic/.*\[quantize",
        "4-bit and blocked codes": r"blocks/",
        "float8 and 2-bit codes": r"small_codes/",
        "quantize float16 with a float16 scale": r"halves/f16_scale/divide_in_f16/",
        "the same with binary32 division": r"halves/f16_scale/divide_in_f32/",
    },
}

# A row's label, its regular expression and its yardstick. A limit's row is a percentage of the
# yardstick's speed, and a neighbor's row is qarith's time over the yardstick's.
LIMIT_ROWS = (
    ("transformer layers", r"real/", "the multipliers' peak"),
    ("one row, far beyond cache: 8-bit weights", r"stream/", "a plain read"),
    ("the same, GGUF weights", r"gguf/.*/stream", "a plain read"),
)
NEIGHBOR_ROWS = (
    ("a large unpacked product", r"corners/.*\[unpacked\]", "packed"),
    ("a matrix times a vector", r"corners/.*\[matrix times vector", "its mirror image"),
    ("channels-first convolution", r"channels_first/", "channels last"),
    ("elementwise: input or output transposed", r"corners/.*\[transposed", "dense"),
    ("elementwise: gaps between elements", r"corners/.*\[strided", "dense"),
    ("elementwise, drawn from a seed: all in one order", r"drawn/.*in one order", "dense"),
    ("the same, in different orders", r"drawn/.*across orders", "dense"),
    ("products and images, drawn from a seed", r"drawn/.*\[products and images", "dense"),
    ("converting float8 and 2-bit codes", r"small_codes/", "int8"),
    ("converting float16 and bfloat16: 64 Ki", r"halves/(de)?quantize/.*/64Ki", "float"),
    ("the same, 1 Mi", r"halves/(de)?quantize/.*/1Mi", "float"),
    ("the same, 16 Mi", r"halves/(de)?quantize/.*/16Mi", "float"),
    ("`linear` on float16 and bfloat16", r"halves/linear/", "float"),
    ("quantize with float16 division", r"halves/f16_scale/", "binary32 division"),
)


def make_pattern_selector(pattern: str) -> Selector:
    """Select the cases whose name and group match `pattern`."""
    return lambda case: re.match(pattern, f"{case.name} [{case.group}]") is not None


def make_model_selector(label: str) -> Selector:
    """Select the cases of one whole model."""
    return lambda case: case.model_label == label


def format_mean(values: list[float], find_worst: Callable[[list[float]], float]) -> str:
    """Format the geometric mean, and the worst of several values."""
    if not values:
        return ""
    worst = f" ({find_worst(values):.2f})" if len(values) > 1 else ""
    return f"{geometric_mean(values):.2f}{worst}"


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    """Print a Markdown table, unless `rows` is empty."""
    if rows:
        print(f"## {title}\n")
        for cells in (header, ["---"] * len(header), *rows):
            print("| " + " | ".join(cells) + " |")
        print()


def print_baseline_table(title: str, selectors: dict[str, Selector], results: Results) -> None:
    """Print each machine's speedups over the fastest exact baseline and over that of any kind."""
    columns = [(machine, kind) for machine in results for kind in ("exact", "any")]
    rows = []
    for label, selects in selectors.items():
        cells = []
        for machine, kind in columns:
            cases = filter(selects, results[machine])
            cells.append(format_mean([c.speedups[kind] for c in cases if kind in c.speedups], min))
        if any(cells):
            rows.append([label, *cells])
    header = [f"{machine}: fastest {kind}" for machine, kind in columns]
    print_table(title, ["work", *header], rows)


def print_yardstick_table(results: Results) -> None:
    """Print LIMIT_ROWS and NEIGHBOR_ROWS."""
    rows = []
    for row in (*LIMIT_ROWS, *NEIGHBOR_ROWS):
        label, pattern, yardstick = row
        cells = []
        for cases in results.values():
            speedups = [
                case.yardstick_speedups[yardstick]
                for case in filter(make_pattern_selector(pattern), cases)
                if yardstick in case.yardstick_speedups
            ]
            if speedups and row in LIMIT_ROWS:
                cells.append(f"{geometric_mean(speedups):.0%}")
            else:
                cells.append(format_mean([1 / speedup for speedup in speedups], max))
        if any(cells):
            rows.append([label, yardstick, *cells])
    print_table("Against a limit, or a neighbor", ["work", "against", *map(str, results)], rows)


def main() -> None:
    """Print every table, with columns for each CPU, backend and thread count."""
    parser = argparse.ArgumentParser(description=__doc__)
    add_input_argument(parser)
    results = read_results(parser.parse_args().cpu)
    models = {label: make_model_selector(label) for label in list_model_labels(results)}
    print_baseline_table("Whole models", models, results)
    for title, patterns in BASELINE_TABLES.items():
        selectors = {label: make_pattern_selector(pattern) for label, pattern in patterns.items()}
        print_baseline_table(title, selectors, results)
    print_yardstick_table(results)


if __name__ == "__main__":
    main()
