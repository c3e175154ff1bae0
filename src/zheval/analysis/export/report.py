"""The HTML report: one file that opens offline, and that can fetch nothing."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path

import jinja2

from zheval.analysis import charts
from zheval.analysis.export.checked import judge_check
from zheval.analysis.export.outline import OUTCOME_MEANINGS, Breakdown, Line, outline
from zheval.analysis.export.samples import choose
from zheval.core.results import Result
from zheval.store import Run, Store

_PAGE = files("zheval.analysis.export") / "page"


def write_report(store: Store, run: Run, path: Path) -> list[str]:
    # Slow to import, and no other format needs it.
    from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

    report = outline(run)
    result = report.result
    scripts = [get_plotlyjs(), _asset("report.js")]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.from_string(_asset("report.html")).generate(
        report=report,
        result=result,
        check=judge_check(store, run),
        headline_chart=report.headline and _headline_chart(report.headline),
        outcome_chart=charts.outcome_chart(result.outcomes, result.items),
        breakdowns=[(found, _breakdown_chart(found, result)) for found in report.breakdowns],
        shelves=choose(run.records, result.headline),
        meanings=OUTCOME_MEANINGS,
        colours=charts.OUTCOME_COLOURS,
        style=_asset("report.css"),
        scripts=scripts,
        allowed=" ".join(map(_allowance, scripts)),
    )
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as out:
        out.writelines(page)
    return []


def _headline_chart(line: Line) -> charts.Figure:
    chance = [] if line.chance is None else [line.chance]
    return charts.interval_chart([("", line.metric)], rate=line.rate, chance=chance)


def _breakdown_chart(breakdown: Breakdown, result: Result) -> charts.Figure:
    lines = breakdown.lines
    chance = [line.chance for line in lines if line.chance is not None]
    overall = result.metrics.get(breakdown.metric)
    return charts.interval_chart(
        [(line.note or line.name, line.metric) for line in lines],
        rate=breakdown.metric in result.rates,
        chance=chance if len(chance) == len(lines) else (),
        overall=overall.value if overall else None,
    )


def _asset(name: str) -> str:
    return (_PAGE / name).read_text(encoding="utf-8")


def _allowance(script: str) -> str:
    """What lets this script, and no other, run under the page's content security policy."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
