"""`zheval compare`."""

from typing import TYPE_CHECKING

import click

from zheval.cli.options import json_option, store_option

if TYPE_CHECKING:
    from zheval.analysis.compare import Comparison, Flip
    from zheval.analysis.language import Language

_MOST_GROUPS = 12


@click.command("compare")
@click.argument("first", metavar="RUN")
@click.argument("second", metavar="RUN")
@click.option(
    "--models", is_flag=True, help="Take two models for the runs, and compare on each benchmark."
)
@click.option("--metric", help="Which metric to compare.  [default: the headline]")
@click.option(
    "--items", is_flag=True, help="List every item that flipped, in place of the summary."
)
@click.option(
    "--fail-if-worse",
    is_flag=True,
    help="Exit with 1 if the second run is clearly worse, or a run is not complete.",
)
@click.option(
    "--margin",
    type=click.FloatRange(0),
    metavar="X",
    help="With --fail-if-worse: let a drop of up to X pass. 0.01 is one point of accuracy.",
)
@store_option
@json_option
def command(
    first: str,
    second: str,
    models: bool,
    metric: str | None,
    items: bool,
    fail_if_worse: bool,
    margin: float | None,
    store: str | None,
    as_json: bool,
) -> int:
    """Test the paired difference of two runs: second minus first.

    \b
    Examples:
      zheval compare 7f3a last
      zheval compare --models hf:./old hf:./new --fail-if-worse --margin 0.005
    """
    from zheval.analysis import gate
    from zheval.analysis.compare import compare, flips
    from zheval.analysis.language import current
    from zheval.analysis.models import matched_runs
    from zheval.cli.output import harmless, print_json, say, tell
    from zheval.core.errors import InputError
    from zheval.runner.summary import result_of
    from zheval.store import Store

    language = current()
    if margin is not None and not fail_if_worse:
        raise InputError("--margin has no effect alone", "Add --fail-if-worse.")
    comparisons, failures = [], []
    with Store(store) as opened:
        if models:
            pairs = matched_runs(opened, first, second)
        else:
            pairs = [(opened.runs.find(first), opened.runs.find(second))]
        for runs in pairs:
            unfit = gate.unfit(*map(result_of, runs)) if fail_if_worse else None
            try:
                comparison = compare(*runs, metric)
            except InputError:
                if not unfit:  # Otherwise there is nothing to compare for that very reason.
                    raise
                failures.append(unfit)
                continue
            comparisons.append(comparison)
            if fail_if_worse and (failure := unfit or gate.worse(comparison, margin or 0)):
                failures.append(failure)
            if items:
                for flip in flips(*runs, metric):
                    print_json(flip) if as_json else click.echo(harmless(_flip_line(flip)))
            elif not as_json:
                if models:
                    say(f"\n{runs[0].setup.label}\n", "bold")
                _print(language, runs[0].setup.kind, comparison)
            for warning in comparison.warnings:
                tell(language.say("Warning: {text}", text=language.sentence(warning)))
    if as_json and not items and (models or comparisons):
        print_json({"comparisons": comparisons} if models else comparisons[0], indent=2)
    for failure in failures:
        tell(language.say("Failed: {text}.", text=language.sentence(failure)))
    return 1 if failures else 0


def _flip_line(flip: "Flip") -> str:
    answers = f"{flip.first_answer or '-'} -> {flip.second_answer or '-'} (gold {flip.gold})"
    change = answers if flip.gold else f"{flip.first:g} -> {flip.second:g}"
    return f"{flip.item:<32}  {flip.change:<6}  {change}"


def _print(language: "Language", benchmark: str, found: "Comparison") -> None:
    from zheval.analysis.figures import figure, p_value
    from zheval.cli.output import print_table, say

    _ = language.say

    def signed(value: float) -> str:
        return figure(value, found.rate, signed=True)

    sides = {_("first"): found.first, _("second"): found.second}
    print_table(
        ["", _("run"), _("model"), language.name(found.metric)],
        ([name, s.id, s.model, figure(s.value, found.rate)] for name, s in sides.items()),
    )
    verdicts = {"better": _("The second is better"), "worse": _("The second is worse")}
    verdict = verdicts.get(found.verdict) or _("No clear difference")
    say("\n" + _("{name}: {value}", name=verdict, value=signed(found.difference.value)), "bold")
    span = language.span(found.difference, found.rate, signed=True) or _("none")
    p = p_value(found.p)
    say(_("95% interval {span}, p {p}, on {n} paired items.", span=span, p=p, n=found.n))
    better, worse = found.flipped.better, found.flipped.worse
    if better + worse:
        say(
            _(
                "{better} items got better and {worse} worse; --items lists them.",
                better=better,
                worse=worse,
            )
        )
    if same := found.same_choice:
        share, span = figure(same.value, True), language.span(same, True)
        say(_("They choose the same option on {share} ({span}).", share=share, span=span))
    if found.verdict == "no clear difference" and (count := found.items_needed):
        say(_("Telling apart a difference of this size takes about {count} items.", count=count))
    _print_groups(language, benchmark, found)
    if found.signature_differences:
        say("\n" + _("The signatures differ in:"))
        say("\n".join(f"  {difference}" for difference in found.signature_differences))
    if gap := found.gap:
        say("\n" + _("Of the gap of {gap} between the two figures:", gap=signed(gap.total)))
        parts = {
            _("changed answers"): gap.changed_answers,
            _("replies without an answer"): gap.unread_replies,
            _("averaging"): gap.averaging,
            _("items that only one run has"): gap.other_items,
        }
        say("\n".join(f"  {signed(part):>8}  {name}" for name, part in parts.items()))


def _print_groups(language: "Language", benchmark: str, found: "Comparison") -> None:
    from zheval.analysis.figures import figure, p_value
    from zheval.analysis.language import group_names
    from zheval.cli.output import print_table, say

    _, group_name = language.say, group_names(language, benchmark)
    for kind, groups in found.groups.items():
        many = len(groups) > _MOST_GROUPS
        rows = [
            [
                group_name(name),
                figure(group.difference.value, found.rate, signed=True),
                language.span(group.difference, found.rate, signed=True),
                f"{group.n:,}",
                p_value(group.p_adjusted).removeprefix("= "),
                "" if group.verdict.startswith("no") else language.name(group.verdict),
            ]
            for name, group in groups.items()
            if not (many and group.verdict.startswith("no"))
        ]
        say()
        if many:
            say(
                _(
                    "By {kind}: {count} of {total} differ clearly, after Holm's correction.",
                    kind=language.name(kind),
                    count=len(rows),
                    total=len(groups),
                )
            )
        if rows:
            titles = [_("difference"), _("95% interval"), "n", _("corrected p"), ""]
            print_table([language.name(kind), *titles], rows)
