"""Charts of how well a detector does."""

from pathlib import Path

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

from ._signature import SIGNATURE

SIZE = (6, 4.5)  # inches
DPI = 130


def _save(figure: Figure, path: Path) -> None:
    (ax,) = figure.axes
    ax.grid(alpha=0.3)
    for text in (*ax.legend(loc="lower left").get_texts(), ax.xaxis.label):
        text.set_parse_math(False)  # a user's name may hold dollar signs
    figure.savefig(path, dpi=DPI, metadata={"Software": SIGNATURE})


def save_precision_recall(curves: dict[str, Table], path: Path) -> None:
    """Draw the curve of each segmentation, with a dot where all its segments are kept."""
    figure = Figure(figsize=SIZE, layout="constrained")
    ax = figure.add_subplot(xlabel="Recall", ylabel="Precision", xlim=(0, 1.01))
    for name, curve in curves.items():
        last_point = [-1] if len(curve) else []
        label = f" {name}"  # the legend would leave out a name that starts with an underscore
        ax.plot(curve["recall"], curve["precision"], "o-", markevery=last_point, label=label)
    _save(figure, path)


def save_completeness(table: Table, path: Path) -> None:
    """Draw the recovered fraction against magnitude, for each radius."""
    label = "Magnitude"
    if table.meta["band"]:
        label += f" in {table.meta['band']}"
    if table.meta["zero_point"] is None:
        label += ", for a zero point of 0"
    figure = Figure(figsize=SIZE, layout="constrained")
    ax = figure.add_subplot(xlabel=label, ylabel="Recovered fraction", ylim=(-0.02, 1.02))
    for rows in table[np.argsort(table["magnitude"])].group_by("radius").groups:
        name = f"Half-light radius {rows['radius'][0]:g} px" if rows["radius"][0] else "Stars"
        (line,) = ax.plot(rows["magnitude"], rows["completeness"], ".-", label=name)
        ax.fill_between(rows["magnitude"], rows["low"], rows["high"], color=line.get_color(), alpha=0.2, linewidth=0)
    _save(figure, path)
