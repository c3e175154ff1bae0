"""Points with intervals, as plotly.js figures: plain JSON values, with no script and no markup."""

import html
from collections.abc import Sequence
from typing import Any

from zheval.analysis.figures import figure, interval
from zheval.core.results import Metric

Figure = dict[str, Any]

_INK, _MUTED, _GRID, _POINT, _RANGE = "#1d2733", "#66727f", "#e8ebef", "#1f5799", "#9fbfe4"
_FONT = 'system-ui, "PingFang SC", "Microsoft YaHei", "Noto Sans CJK SC", sans-serif'
_PAGE_PIXELS = 1140
_LABEL_CHARACTERS = 36


def interval_chart(
    rows: Sequence[tuple[str, Metric]],
    *,
    rate: bool,
    chance: Sequence[float] = (),
    overall: float | None = None,
) -> Figure:
    """A point with its interval for each labelled row, from the top down.

    `chance` has a value for each row, and `overall` draws a line through all of them.
    """
    metrics = [metric for _, metric in rows]
    # Rows are placed by number, so that no label is ever taken for a date or merged with another.
    places = list(range(len(rows)))
    traces = [
        {
            "type": "scatter",
            "mode": "markers",
            "name": "95% interval",
            "x": [metric.value for metric in metrics],
            "y": places,
            "marker": {"color": _POINT, "size": 9},
            "error_x": {
                "array": [metric.high - metric.value for metric in metrics],
                "arrayminus": [metric.value - metric.low for metric in metrics],
                "color": _RANGE,
                "thickness": 4,
                "width": 0,
            },
            "hovertext": [_described(label, metric, rate) for label, metric in rows],
            "hoverinfo": "text",
        }
    ]
    if overall is not None:
        line = {"color": _MUTED, "width": 1, "dash": "dot"}
        traces.append(_guide("overall", [overall] * 2, [-0.5, len(rows) - 0.5], line))
    if chance:
        steps = [place + half for place in places for half in (-0.5, 0.5)]
        values = [value for value in chance for _ in range(2)]
        traces.append(_guide("chance", values, steps, {"color": "#c4453c", "width": 1.5}))
    scale: dict[str, Any] = {"gridcolor": _GRID, "zerolinecolor": "#b8c0c9", "fixedrange": True}
    if rate:
        start = -1 if any(metric.low < 0 for metric in metrics) else 0
        scale |= {"range": [start - 0.02, 1.02], "tickformat": ".0%", "zeroline": start < 0}
    labels = {
        "tickvals": places,
        "ticktext": [plain(_shortened(label)) for label, _ in rows],
        "range": [len(rows) - 0.5, -0.5],
        "ticklabelstandoff": 8,
        "automargin": True,
        "gridcolor": "#f3f5f7",
        "zeroline": False,
        "fixedrange": True,
    }
    pitch = min(24, max(17, _PAGE_PIXELS // len(rows)))  # Up to 67 rows print on one page.
    layout = _layout(64 + max(pitch * len(rows), 36)) | {"xaxis": scale, "yaxis": labels}
    if any(label for label, _ in rows):  # On paper, and in a long chart, nobody can hover.
        layout["margin"]["r"] = 64
        layout["annotations"] = [
            _margin_note(n, figure(m.value, rate)) for n, m in enumerate(metrics)
        ]
    return {"data": traces, "layout": layout}


def plain(text: str) -> str:
    """Text that plotly shows as it is. It would otherwise read tags, and draw links."""
    return html.escape(text, quote=False)


def _guide(name: str, x: list[float], y: list[float], line: dict[str, Any]) -> dict[str, Any]:
    trace = {"type": "scatter", "mode": "lines", "hoverinfo": "skip"}
    return trace | {"name": name, "x": x, "y": y, "line": line}


def _margin_note(row: int, text: str) -> dict[str, Any]:
    place = {"xref": "paper", "x": 1, "xanchor": "right", "xshift": 64, "y": row}
    return place | {"text": text, "showarrow": False}


def _layout(height: int) -> dict[str, Any]:
    return {
        "height": height,
        "margin": {"l": 8, "r": 16, "t": 32, "b": 28},
        "font": {"family": _FONT, "size": 12, "color": _INK},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "hovermode": "closest",
        "showlegend": True,
        "legend": {
            "orientation": "h",
            "x": 1,
            "xanchor": "right",
            "y": 1,
            "yanchor": "bottom",
            "font": {"color": _MUTED},
            "itemclick": False,
            "itemdoubleclick": False,
        },
    }


def _described(label: str, metric: Metric, rate: bool) -> str:
    ends = interval(metric, rate)
    value = figure(metric.value, rate) + (f" ({ends})" if ends else "")
    return plain(f"{_shortened(label)}{': ' if label else ''}{value}, n = {metric.n:,}")


def _shortened(label: str) -> str:
    label = " ".join(label.split())
    return label if len(label) <= _LABEL_CHARACTERS else f"{label[: _LABEL_CHARACTERS - 1]}…"
