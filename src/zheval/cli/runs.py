"""`zheval runs`."""

from typing import TYPE_CHECKING

import click

from zheval.cli.options import json_option, store_option

if TYPE_CHECKING:
    from zheval.analysis.listing import Listed


@click.command("runs")
@store_option
@json_option
def command(store: str | None, as_json: bool) -> None:
    """List the stored runs, the latest first.

    \b
    Example:
      zheval runs --store ./results
    """
    from zheval.analysis.listing import listed
    from zheval.cli.output import print_json, print_table, tell
    from zheval.store import Store

    with Store(store) as opened:
        runs = [listed(run) for run in opened.runs.all()]
    if as_json:
        print_json({"runs": runs}, indent=2)
    elif runs:
        columns = ["run", "date", "benchmark", "model", "items", "score", "95% interval"]
        print_table(columns, map(_cells, runs))
    else:
        tell(f"There is no run in {opened.folder} yet. `zheval run` makes one.")


def _cells(run: "Listed") -> list[str]:
    from zheval.analysis.figures import figure, interval

    metric, rate = run.metrics.get(run.headline or ""), run.headline in run.rates
    return [
        f"{run.id} ({run.name})" if run.name else run.id,
        f"{run.created:%Y-%m-%d %H:%M}",
        run.label,
        run.model,
        f"{run.items:,}" if run.complete else f"{run.done:,} of {run.items:,}",
        figure(metric.value, rate) if metric else "-",
        interval(metric, rate) if metric else "",
    ]
