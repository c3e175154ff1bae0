"""Knowing a model across its runs, and which of their signatures are comparable."""

from zheval.benchmarks.registry import restore
from zheval.core.errors import InputError, unknown
from zheval.core.setups import Setup
from zheval.core.specs import parse_model
from zheval.store import Run, Store

OF_THE_MODEL = ("max_tokens", "thinking", "thinking_marks", "extra", "plain_prompts")
"""These parts of a signature say how a model is served, not what it is asked."""


def comparable(setup: Setup) -> dict[str, str]:
    """The parts of a signature that two runs must share to stand side by side."""
    return {key: value for key, value in setup.signature.items() if key not in OF_THE_MODEL}


def given_alias(spec: str) -> str | None:
    return parse_model(spec)[2].get("alias")


def short_name(spec: str) -> str:
    kind, name, options = parse_model(spec)
    return options.get("alias") or f"{kind}:{name}"


def matched_runs(
    store: Store, first: str, second: str, metric: str | None = None
) -> list[tuple[Run, Run]]:
    """Each of the first model's latest runs, with the second's comparable one. None may lack it.

    With a `metric`, only the benchmarks that have it count.
    """
    runs = store.runs.all()
    ours, theirs = (_latest(runs, model) for model in (first, second))
    if metric:
        ours = {key: run for key, run in ours.items() if _has(run, metric)} or ours
    for key, run in ours.items():
        if key not in theirs:
            newest = max(theirs.values(), key=lambda other: other.started)
            raise InputError(
                f"{second}, as it was in the run {newest.id}, has no run comparable with "
                f"{run.id} ({run.setup.signature_text})",
                f"Make that run, or remove the other with `zheval store delete {run.id}`.",
            )
    return sorted(((run, theirs[key]) for key, run in ours.items()), key=lambda p: p[0].number)


def _latest(runs: list[Run], model: str) -> dict[frozenset[tuple[str, str]], Run]:
    """A name stands for its latest weights or endpoint: last night's must not pass for today's."""
    own = [run for run in runs if _plain(model) in _names(run.setup.model.spec)]
    if not own:
        names = dict.fromkeys(short_name(run.setup.model.spec) for run in runs)
        raise unknown("model with runs", model, names)
    current = [run for run in own if _maker(run) == _maker(own[0])]
    return {frozenset(comparable(run.setup).items()): run for run in reversed(current)}


def _has(run: Run, metric: str) -> bool:
    return any(measure.name == metric for measure in restore(run.setup).all_measures())


def _names(spec: str) -> set[str]:
    return {_plain(spec), _plain(short_name(spec))}


def _plain(name: str) -> str:
    return name.replace(":./", ":", 1)


def _maker(run: Run) -> object:
    """One model's replies come in a file for each benchmark, so replay files count as one."""
    model = run.setup.model
    return None if model.spec.startswith("replay:") else model.identity
