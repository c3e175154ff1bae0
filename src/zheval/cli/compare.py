"""`zheval compare`."""

from typing import TYPE_CHECKING

import click

from zheval.cli.options import json_option, store_option

if TYPE_CHECKING:
    from zheval.analysis.compare import Comparison, Flip

_MOST_GROUPS = 12


@click.command("compare")
@click.argument("first", metavar="RUN")
@click.argument("second", metavar="RUN")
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
    metric: str | None,
    items: bool,
    fail_if_worse: bool,
    margin: float | None,
    store: str | None,
    as_json: bool,
) -> int:
    """Test the paired difference of two runs: second minus first.

    \b
    Example:
      zheval compare 7f3a last --fail-if-worse --margin 0.005
    """
    from zheval.analysis.compare import compare, flips
    from zheval.cli.output import harmless, print_json, tell
    from zheval.core.errors import InputError
    from zheval.store import Store

    if margin is not None and not fail_if_worse:
        raise InputError("--margin has no effect alone", "Add --fail-if-worse.")
    with Store(store) as opened:
        runs = opened.runs.find(first), opened.runs.find(second)
        comparison = compare(*runs, metric)
        if comparison.rate and not (margin or 0) < 1:
            remedy = "Rates are fractions: for one point, give --margin 0.01."
            raise InputError(f"a margin of {margin:g} would let any drop pass", remedy)
        if items:
            for flip in flips(*runs, metric):
                print_json(flip) if as_json else click.echo(harmless(_flip_line(flip)))
        elif as_json:
            print_json(comparison, indent=2)
        else:
            _print(comparison)
    for warning in comparison.warnings:
        tell(f"Warning: {warning}")
    if fail_if_worse and (failure := comparison.failure(margin or 0)):
        tell(f"Failed: {failure}.")
        return 1
    return 0


def _flip_line(flip: "Flip") -> str:
    answers = f"{flip.first_answer or '-'} -> {flip.second_answer or '-'} (gold {flip.gold})"
    change = answers if flip.gold else f"{flip.first:g} -> {flip.second:g}"
    return f"{flip.item:<32}  {flip.change:<6}  {change}"


def _print(found: "Comparison") -> None:
    from zheval.analysis.figures import figure, interval, p_value
    from zheval.cli.output import print_table, say

    def signed(value: float) -> str:
        return figure(value, found.rate, signed=True)

    sides = {"first": found.first, "second": found.second}
    print_table(
        ["", "run", "model", found.metric],
        ([name, s.id, s.model, figure(s.value, found.rate)] for name, s in sides.items()),
    )
    span = interval(found.difference, found.rate, signed=True) or "none"
    verdict = found.verdict if found.verdict.startswith("no") else f"the second is {found.verdict}"
    say(f"\n{verdict.capitalize()}: {signed(found.difference.value)}", "bold")
    say(f"95% interval {span}, p {p_value(found.p)}, on {found.n:,} paired items.")
    if found.flipped.better + found.flipped.worse:
        flipped = found.flipped
        say(f"{flipped.better:,} items got better and {flipped.worse:,} worse; --items lists them.")
    if same := found.same_choice:
        say(f"They choose the same option on {figure(same.value, True)} ({interval(same, True)}).")
    if found.verdict == "no clear difference" and found.items_needed:
        say(f"Telling apart a difference of this size takes about {found.items_needed:,} items.")
    for kind, groups in found.groups.items():
        many = len(groups) > _MOST_GROUPS
        rows = [
            [
                name,
                signed(group.difference.value),
                interval(group.difference, found.rate, signed=True),
                f"{group.n:,}",
                p_value(group.p_adjusted).removeprefix("= "),
                "" if group.verdict.startswith("no") else group.verdict,
            ]
            for name, group in groups.items()
            if not (many and group.verdict.startswith("no"))
        ]
        say()
        if many:
            say(f"By {kind}: {len(rows)} of {len(groups)} differ clearly, after Holm's correction.")
        if rows:
            print_table([kind, "difference", "95% interval", "n", "corrected p", ""], rows)
    if found.signature_differences:
        say("\nThe signatures differ in:")
        say("\n".join(f"  {difference}" for difference in found.signature_differences))
    if gap := found.gap:
        say(f"\nOf the gap of {signed(gap.total)} between the two figures:")
        parts = {
            "changed answers": gap.changed_answers,
            "replies without an answer": gap.unread_replies,
            "averaging": gap.averaging,
            "items that only one run has": gap.other_items,
        }
        say("\n".join(f"  {signed(part):>8}  {name}" for name, part in parts.items()))
