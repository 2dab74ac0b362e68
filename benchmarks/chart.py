"""Draw docs/speed.svg from runs of the whole models: see docs/performance.md."""

import argparse
from pathlib import Path
from statistics import geometric_mean

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from results import Case, add_input_argument, list_model_labels, read_results

BAR_HEIGHT = 0.4
# The kind of baseline, its legend, its color and its bar's offset.
SERIES = (
    ("exact", "over the fastest exact baseline", "#1f6fb2", -BAR_HEIGHT / 2),
    ("any", "over the fastest baseline of any kind", "#d9a441", BAR_HEIGHT / 2),
)


def draw_panel(panel: Axes, labels: list[str], cases: list[Case]) -> None:
    """Draw two bars for each of `labels` that has cases: their geometric mean speedups."""
    for kind, legend, color, offset in SERIES:
        positions, means = [], []
        for index, label in enumerate(labels):
            speedups = [
                case.speedups[kind]
                for case in cases
                if case.model_label == label and kind in case.speedups
            ]
            if speedups:
                positions.append(index + offset)
                means.append(geometric_mean(speedups))
        bars = panel.barh(positions, means, BAR_HEIGHT, label=legend, color=color)
        panel.bar_label(bars, fmt="%.2fx", padding=2, fontsize="small")
    panel.axvline(1, color="#444444", linewidth=0.8, zorder=0)
    panel.set_yticks(range(len(labels)), labels)
    panel.set(xlabel="qarith's speedup", xmargin=0.18, ylim=(len(labels) - 0.4, -0.6))
    panel.spines[["top", "right"]].set_visible(False)


def main() -> None:
    """Draw a panel for each CPU and backend."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    add_input_argument(parser)
    parser.add_argument("--threads", type=int, default=1, help="draw the runs with this count")
    arguments = parser.parse_args()
    results = {
        machine: cases
        for machine, cases in read_results(arguments.cpu).items()
        if machine.thread_count == arguments.threads and any(case.model_label for case in cases)
    }
    if not results:
        parser.error(f"the CSV files have no whole model with --threads={arguments.threads}")
    labels = list_model_labels(results)

    plt.rcParams["svg.fonttype"] = "none"
    figure, panels = plt.subplots(
        ncols=len(results),
        sharex=True,
        sharey=True,
        squeeze=False,
        figsize=(4.5 + 4 * len(results), 1.3 + 0.45 * len(labels)),
        layout="constrained",
    )
    for panel, (machine, cases) in zip(panels[0], results.items(), strict=True):
        draw_panel(panel, labels, cases)
        panel.set_title(str(machine), fontsize="medium")
    handles, legends = panels[0][0].get_legend_handles_labels()
    figure.legend(handles, legends, loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(arguments.output, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
