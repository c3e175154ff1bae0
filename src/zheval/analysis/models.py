"""Knowing a model across its runs, and which of their signatures are comparable."""

from zheval.core.errors import InputError, unknown
from zheval.core.setups import Setup
from zheval.core.specs import parse_model
from zheval.store import Run, Store

OF_THE_MODEL = ("max_tokens", "thinking", "thinking_marks", "extra")
"""These parts of a signature say how much a model may think and write, not what it is asked."""


def comparable(setup: Setup) -> dict[str, str]:
    """The parts of a signature that two runs must share to stand side by side."""
    return {key: value for key, value in setup.signature.items() if key not in OF_THE_MODEL}


def given_label(spec: str) -> str | None:
    return parse_model(spec)[2].get("label")


def short_name(spec: str) -> str:
    kind, name, options = parse_model(spec)
    return options.get("label") or f"{kind}:{name}"


def matched_runs(store: Store, first: str, second: str) -> list[tuple[Run, Run]]:
    """Each of the first model's latest runs, with the second's comparable one. None may lack it."""
    runs = store.runs.all()
    ours, theirs = (_latest(runs, model) for model in (first, second))
    for key, run in ours.items():
        if key not in theirs:
            raise InputError(
                f"{second} has no run comparable with {run.id} ({run.setup.signature_text})",
                f"Make that run, or remove the other with `zheval store delete {run.id}`.",
            )
    return sorted(((run, theirs[key]) for key, run in ours.items()), key=lambda p: p[0].number)


def _latest(runs: list[Run], model: str) -> dict[frozenset[tuple[str, str]], Run]:
    own = [run for run in runs if model in (run.setup.model.spec, short_name(run.setup.model.spec))]
    if not own:
        names = dict.fromkeys(short_name(run.setup.model.spec) for run in runs)
        raise unknown("model with runs", model, names)
    return {frozenset(comparable(run.setup).items()): run for run in reversed(own)}
