"""Read the CSV files of benchmarks/run, for chart.py and tables.py."""

import argparse
import csv
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

NETWORKS = {"resnet18": "ResNet-18", "resnet50": "ResNet-50", "mobilenetv2": "MobileNetV2"}
BACKENDS = {"avx2": "AVX2", "avx_vnni": "AVX-VNNI", "avx512_vnni": "AVX-512 VNNI"}


@dataclass(frozen=True)
class Machine:
    """The conditions of a run."""

    cpu: str
    backend: str
    thread_count: int

    def __str__(self) -> str:
        """Name the CPU, the backend and the thread count."""
        threads = "1 thread" if self.thread_count == 1 else f"{self.thread_count} threads"
        return f"{self.cpu}, {BACKENDS.get(self.backend, self.backend)}, {threads}"


@dataclass
class Case:
    """One benchmark case. A speedup is another implementation's time over qarith's."""

    name: str
    group: str
    # For a whole model: what was run, with the prompt length of a language model.
    model_label: str | None
    # Over the fastest "exact" baseline, and the fastest of "any" kind.
    speedups: dict[str, float] = field(default_factory=dict)
    yardstick_speedups: dict[str, float] = field(default_factory=dict)


def add_input_argument(parser: argparse.ArgumentParser) -> None:
    """Add the --cpu option, whose value read_results takes."""
    parser.add_argument(
        "--cpu",
        action="append",
        nargs="+",
        required=True,
        metavar=("NAME", "CSV"),
        help="a CPU's name for the labels, then its CSV files; repeat it for each CPU",
    )


def make_model_label(row: dict[str, str]) -> str | None:
    """Return the label of a whole model's CSV row, or None for any other row."""
    suite, _, rest = row["case"].partition("/")
    if suite == "network":
        return f"{NETWORKS[rest]}, image to logits"
    if suite == "model":
        phase = "prefill of" if rest.startswith("prefill") else "decode after"
        return f"{row['model']}, {phase} {row['prompt_tokens']} tokens"
    return None


def read_file(cpu: str, path: Path, results: dict[Machine, list[Case]]) -> None:
    """Append the cases in `path` to `results`. Each case's rows start with qarith's."""
    with path.open(newline="") as file:
        reader = csv.DictReader(file)
        if "fastest_any" not in (reader.fieldnames or []):
            raise SystemExit(
                f"{path} has no column fastest_any: write it with benchmarks/run --csv"
            )
        for row in reader:
            cases = results[Machine(cpu, row["backend"], int(row["threads"]))]
            if row["role"] == "subject":
                if row["exact"] != "1":
                    raise SystemExit(f"{path}: qarith's result for {row['case']} is wrong")
                cases.append(Case(row["case"], row.get("group", ""), make_model_label(row)))
            elif row["role"] == "yardstick":
                cases[-1].yardstick_speedups[row["contender"]] = float(row["speedup"])
            for kind in ("exact", "any"):
                if row[f"fastest_{kind}"] == "1":
                    cases[-1].speedups[kind] = float(row["speedup"])


def read_results(cpus: list[list[str]]) -> dict[Machine, list[Case]]:
    """Read the files of each --cpu option."""
    results: dict[Machine, list[Case]] = defaultdict(list)
    for cpu, *paths in cpus:
        if not paths:
            raise SystemExit(f"--cpu {cpu} needs at least one CSV file after the CPU's name")
        for path in paths:
            read_file(cpu, Path(path), results)
    return dict(results)


def list_model_labels(results: dict[Machine, list[Case]]) -> list[str]:
    """Return the whole models' labels, in the order of their first appearance."""
    labels = (case.model_label for cases in results.values() for case in cases)
    return [label for label in dict.fromkeys(labels) if label is not None]
