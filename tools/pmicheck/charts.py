"""The report's figures, as data URLs. They hold only numbers: a log's text goes in the page."""

import base64
import io
from collections import Counter
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator

from .timeline import Timeline

BLUE = "#3b73b9"
# Kind: marker, colour, and height within the CPU's row.
MARKERS = {
    "throttle": ("|", "#15345c", 0.33),
    "stalled": ("s", "#7b3294", 0.0),
    "tick-late": (">", "#00836f", 0.15),
    "tick-bunched": ("<", "#00836f", 0.15),
    "tick-missing": ("x", "#000000", 0.15),
    "nmi-swallowed": ("o", "#767676", -0.1),
    "nmi-external": ("D", "#e08600", -0.2),
    "nmi-unclaimed": ("v", "#d1242f", -0.3),
}
VECTOR_MARKS_MAX = 1500
STYLE = {
    "font.size": 9, "svg.hashsalt": "pmicheck", "svg.fonttype": "path",
    "axes.spines.top": False, "axes.spines.right": False,
}


def _figure(width: float, height: float, top: float) -> tuple[Any, Any]:
    """Margins are in inches. Fixed ones spare matplotlib a second drawing."""
    matplotlib.rcdefaults()
    matplotlib.rcParams.update(STYLE)
    figure = Figure(figsize=(width, height))
    figure.subplots_adjust(0.7 / width, 0.55 / height, 1 - 0.2 / width, 1 - top / height)
    return figure, figure.add_subplot()


def _data_url(figure: Any) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def draw_timeline(timeline: Timeline, cpus: int) -> str:
    shift = timeline.shift
    first, last = timeline.first >> shift, timeline.last >> shift
    places = (place for bins in (timeline.held, *timeline.marks.values()) for place in bins)
    cpus = max(cpus, 1 + max((cpu for cpu, _ in places), default=0))
    unit, unit_ns = ("s", 1e9) if timeline.last - timeline.first > 2e9 else ("ms", 1e6)
    width = (1 << shift) / unit_ns

    figure, axes = _figure(10.5, min(1.4 + 0.36 * cpus, 8), top=0.4)
    shares = [[0.0] * (last - first + 1) for _ in range(cpus)]
    for (cpu, index), held in timeline.held.items():
        shares[cpu][index - first] = held / (1 << shift)
    axes.imshow(
        shares, aspect="auto", interpolation="none", vmin=0, vmax=1,
        cmap=matplotlib.colors.LinearSegmentedColormap.from_list("held", ["white", "#8fb8e6"]),
        extent=(first * width, (last + 1) * width, cpus - 0.5, -0.5),
    )
    legend = [Patch(color="#8fb8e6", label="sampling held off")] if timeline.held else []
    for kind, (marker, colour, height) in MARKERS.items():
        if marks := timeline.marks[kind]:
            legend += axes.plot(
                [(index + 0.5) * width for _, index in marks], [cpu + height for cpu, _ in marks],
                marker, color=colour, label=kind, markersize=max(1, min(6, 200 / cpus)),
                rasterized=len(marks) > VECTOR_MARKS_MAX, clip_on=False,
            )
    if cpus <= 32:
        axes.hlines([cpu + 0.5 for cpu in range(cpus - 1)], *axes.get_xlim(), "white", linewidth=3)
    axes.yaxis.set_major_locator(MaxNLocator(16, integer=True, min_n_ticks=1))
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.set(xlabel=f"time since boot ({unit})", ylabel="CPU", ylim=(cpus - 0.5, -0.5))
    if legend:
        axes.legend(handles=legend, ncol=9, columnspacing=1, handletextpad=0.3,
                    loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
    return _data_url(figure)


def draw_histogram(buckets: Counter[int]) -> str:
    """A bucket's key is the bit length of the values in it."""
    figure, axes = _figure(3.4, 2.1, top=0.15)
    axes.bar(list(buckets), list(buckets.values()), 0.94, align="edge", color=BLUE, log=True)
    edges = range(max(0, min(buckets) - 1), max(buckets) + 3)
    ticks = edges[:: 1 + len(edges) // 7]
    short = EngFormatter(sep="", places=0)
    axes.set_xticks(ticks, [short(1 << edge >> 1) for edge in ticks])
    axes.set(ylabel="samples", xlim=(edges[0], edges[-1]), ylim=(0.5, 2 * max(buckets.values())))
    axes.yaxis.set_major_formatter(short)
    axes.minorticks_off()
    return _data_url(figure)
