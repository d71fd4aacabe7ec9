"""Draw the README's chart from the tables of docs/performance.md."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
HEADLINES = {
    "tree-fit-synthetic": "Decision tree",
    "forest-fit-synthetic": "Random forest",
    "adaboost-fit-50-stumps": "AdaBoost",
    "neighbours-tree-3-columns": "Nearest neighbours",
    "svc-fit-20k-rows": "SVC",
    "linear-svc-1m-rows": "LinearSVC",
    "least-squares-fit": "Least squares",
    "logistic-1m-rows": "Logistic regression",
    "lda-tall-fit": "LDA",
    "gaussian-nb-tall-fit": "Naive Bayes",
}
COLUMNS = ("vs scikit-learn", "vs fastest peer")


def read_rows() -> dict[str, dict[str, str]]:
    rows, header = {}, []
    for line in (DOCS / "performance.md").read_text("utf-8").splitlines():
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        header = cells if cells[0] == "workload" else header
        if cells[0] in HEADLINES:
            rows[cells[0]] = dict(zip(header, cells, strict=True))
    return rows


def main() -> None:
    rows, places = read_rows(), np.arange(len(HEADLINES))
    figure = Figure((7.5, 4), layout="constrained")
    ax = figure.subplots()
    for shift, column in zip((-0.2, 0.2), COLUMNS, strict=True):
        ratios = [float(rows[name][column].removesuffix("x")) for name in HEADLINES]
        bars = ax.barh(places + shift, ratios, 0.4, label=column)
        ax.bar_label(bars, [f"{ratio:.3g}x" for ratio in ratios], padding=3, size="small")
    ax.set_yticks(places, HEADLINES.values())
    ax.set(xscale="log", xlim=(1, 400), xlabel="Times faster, on two cores")
    ax.xaxis.set_major_formatter("{x:g}x")
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="lower right", frameon=False)
    figure.savefig(DOCS / "images" / "speed.png", dpi=100)


if __name__ == "__main__":
    main()
