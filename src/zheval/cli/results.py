"""Results and estimates as the terminal shows them."""

from collections.abc import Mapping, Sequence

from zheval.analysis.figures import figure, interval, telling_metrics
from zheval.cli.output import noted, print_json, print_table, say, tell
from zheval.core.results import Metric, Result
from zheval.models.spending import ASSUMED_REPLY_TOKENS, Estimate

_MOST_GROUPS = 12


def print_results(results: Sequence[Result], as_json: bool, *, full: bool = False) -> None:
    """Results on standard output, and on standard error each warning that is not yet shown."""
    if as_json:
        print_json({"runs": results}, indent=2)
    for number, result in enumerate(results):
        if not as_json:
            if number:
                say()
            _print_result(result, full)
        for warning in result.warnings:
            if warning not in noted:
                tell(f"Warning ({result.label}): {warning}")


def _print_result(result: Result, full: bool) -> None:
    judge = f", judged by {result.judge}" if result.judge else ""
    state = "" if result.complete else " (not complete)"
    say(f"{result.label} on {result.model}{judge}{state}", "bold")
    say()
    if result.metrics:
        rows = [
            [name, *_cells(metric, name in result.rates)]
            for name, metric in telling_metrics(result).items()
        ]
        print_table(["metric", "value", "95% interval", "n"], rows, bold=1)
        say()
    hidden = []
    for kind, groups in result.groups.items():
        if len(groups) > _MOST_GROUPS and not full and kind != "value":
            hidden.append(kind)
        elif len(groups) > 1 or full or kind == "subset":
            _print_groups(result, kind, groups)

    usage = result.usage
    cost = f", cost {usage.cost:,.4f}" if usage.cost is not None else ""
    tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    outcomes = ", ".join(f"{count:,} {name}" for name, count in result.outcomes.items() if count)
    by = f" (`zheval show {result.id}` has each {' and '.join(hidden)})" if hidden else ""
    facts = {
        "outcomes": f"{outcomes or 'none'} of {result.items:,} items",
        "usage": f"{usage.requests:,} requests, {usage.cached:,} from the cache; {tokens}{cost}",
        "model": ", ".join(f"{k}={v}" for k, v in result.model_settings.items() if v is not None),
        "signature": result.signature,
        "run": result.id + by,
    }
    for name, text in facts.items():
        say(f"{name:<10} {text}")


def _print_groups(result: Result, kind: str, groups: Mapping[str, Mapping[str, Metric]]) -> None:
    names = [name for metrics in groups.values() for name in metrics]
    name = result.headline if result.headline in names else names[0]
    rows = [
        [group, *_cells(metrics[name], name in result.rates)]
        + ([figure(metrics["chance"].value, True)] if "chance" in names else [])
        for group, metrics in groups.items()
        if name in metrics
    ]
    print_table([kind, name, "95% interval", "n", *["chance"][: "chance" in names]], rows)
    say()


def _cells(metric: Metric, rate: bool) -> list[str]:
    return [figure(metric.value, rate), interval(metric, rate), f"{metric.n:,}"]


def print_estimates(estimates: Sequence[tuple[str, str, Estimate]], as_json: bool) -> None:
    """A dry run's estimates, each with its label and its model."""
    from msgspec import structs

    if as_json:
        rows = [{"label": a, "model": b, **structs.asdict(found)} for a, b, found in estimates]
        print_json({"estimates": rows, "assumed_reply_tokens": ASSUMED_REPLY_TOKENS}, indent=2)
        return
    print_table(
        ["work", "model", "requests", "cached", "tokens in", "tokens out", "cost"],
        (
            [label, model]
            + [f"{n:,}" for n in (e.requests, e.cached, e.input_tokens, e.output_tokens)]
            + ["-" if e.cost is None else f"{e.cost:,.4f}"]
            for label, model, e in estimates
        ),
    )
    say(
        "\nNothing was sent. Tokens and cost are rough, and are those of the requests that are not "
        f"cached, with replies of {ASSUMED_REPLY_TOKENS} tokens (or max_tokens, if lower): a model "
        "that thinks first can write many times more. A cost needs price_in and price_out in MODEL."
    )
