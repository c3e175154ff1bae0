"""The pages' charts, in the visitor's language."""

import functools
import re
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from rich.cells import cell_len, set_cell_size

from zheval.analysis.figures import figure
from zheval.analysis.language import Language
from zheval.core.results import Metric
from zheval.web import plots

PLOTLY = files("plotly") / "package_data"

_LABEL_CELLS = 24


@functools.cache
def unwanted_styles() -> list[str]:
    """Plotly adds inline styles for its maps, unless the page has elements with these ids."""
    script = (PLOTLY / "plotly.min.js").read_bytes()
    return [found.decode() for found in re.findall(rb'getElementById\("([0-9a-f]{64})"', script)]


def intervals(
    language: Language,
    rows: Sequence[tuple[str, Metric]],
    *,
    rate: bool,
    chance: Sequence[float] = (),
    overall: float | None = None,
    links: Sequence[str] = (),
    signed: bool = False,
) -> plots.Figure:
    """`links` are where a click on each row leads. `signed` is for differences, around 0."""
    short = [(_shortened(label), metric) for label, metric in rows]
    chart = plots.interval_chart(short, rate=rate, chance=chance, overall=overall)
    points, axis = chart["data"][0], chart["layout"]["xaxis"]
    for trace in chart["data"]:
        trace["name"] = language.sentence(trace["name"])
    points["customdata"] = list(links)
    points["hovertext"] = [
        plots.plain(f"{label[:80]}  {figure(m.value, rate, signed=signed)}")
        + (f" ({span})" if (span := language.span(m, rate, signed=signed)) else "")
        + f", n = {m.n:,}"
        for label, m in rows
    ]
    for note, (_, metric) in zip(chart["layout"].get("annotations", ()), rows, strict=False):
        note["text"] = figure(metric.value, rate, signed=signed)
    if signed:
        reach = 1.08 * max(max(-m.low, m.high) for _, m in rows) or 1
        axis |= {"range": [-reach, reach], "zeroline": True, "tickformat": "+.1~%" if rate else ""}
    return chart


def win_rates(rows: Sequence[tuple[str, float]]) -> plots.Figure:
    """Bars, on the axes of an interval chart so that the two line up side by side."""
    chart = plots.interval_chart(
        [(_shortened(name), Metric(x, x, x, 0)) for name, x in rows], rate=True
    )
    points = chart["data"][0]
    bars: dict[str, Any] = {"type": "bar", "orientation": "h", "width": 0.55, "hoverinfo": "text"}
    bars["hovertext"] = [plots.plain(f"{name[:80]}  {figure(x, True)}") for name, x in rows]
    bars |= {"x": points["x"], "y": points["y"], "marker": {"color": points["marker"]["color"]}}
    return {"data": [bars], "layout": chart["layout"] | {"showlegend": False}}


def _shortened(label: str) -> str:
    """Labels leave room for the chart on a phone. Their ends often tell them apart."""
    if cell_len(label) <= _LABEL_CELLS:
        return label
    start, end = set_cell_size(label, _LABEL_CELLS - 10), set_cell_size(label[::-1], 8)[::-1]
    return f"{start.rstrip()}…{end.lstrip()}"
