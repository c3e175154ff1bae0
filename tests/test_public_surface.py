"""What programs are written against. It may grow, and nothing in it may go or change its name.

`fixtures/surface.json` is the record. Run this file to add what is new to it.
"""

import inspect
import json
from pathlib import Path

import click
import msgspec

import zheval
from zheval.analysis.compare import Comparison
from zheval.analysis.items import item_row
from zheval.analysis.leaderboard import Leaderboard
from zheval.analysis.listing import Listed
from zheval.benchmarks.registry import BENCHMARKS
from zheval.cli.program import cli
from zheval.core.items import Item, Record
from zheval.core.specs import option_names
from zheval.models.pool import BACKENDS
from zheval.models.settings import ModelSettings
from zheval.models.spending import Estimate
from zheval.runner.rounds import NewRound
from zheval.web import app

RECORD = Path(__file__).parent / "fixtures" / "surface.json"


def commands(command, path="zheval"):
    yield path, [flag for option in command.params for flag in option.opts if flag[0] == "-"]
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from commands(command.get_command(None, name), f"{path} {name}")


def members(public):
    if inspect.isfunction(public):
        return list(inspect.signature(public).parameters)
    if public is zheval.Model:  # Its other attributes are the runner's, as the manual says.
        asked = ("generate", "loglikelihood", "count_tokens", "loglikelihoods")
        return [name for name in asked if hasattr(public, name)]
    own = [cls for cls in getattr(public, "__mro__", ()) if cls.__module__.startswith("zheval")]
    names = {name for cls in own for name in (*vars(cls), *inspect.get_annotations(cls))}
    return sorted(name for name in names if not name.startswith("_"))


def surface():
    _, schemas = msgspec.json.schema_components(
        [zheval.Result, Listed, Comparison, Leaderboard, Estimate, NewRound]
    )
    benchmarks = {name: BENCHMARKS.find(name) for name in BENCHMARKS.names()}
    return {
        **dict(commands(cli)),
        **{f"zheval.{name}": members(getattr(zheval, name)) for name in zheval.__all__},
        **{f"benchmark {n}": [*option_names(c), *c.protocols] for n, c in benchmarks.items()},
        "every model": option_names(ModelSettings),
        "kinds of model": BACKENDS.names(),
        **{f"model {k}": option_names(BACKENDS.find(k).Options) for k in ("hf", "openai")},
        **{f"JSON {name}": list(schema["properties"]) for name, schema in schemas.items()},
        "routes": [
            f"{method} {route.path}"
            for module in (*app._PAGES, *app._API)
            for route in module.router.routes
            for method in sorted(route.methods)
        ],
        "JSON item": list(item_row(Record(0, Item("", ""), ()))),
    }


def recorded():
    return json.loads(RECORD.read_text(encoding="utf-8")) if RECORD.exists() else {}


def lacking(wanted, present):
    return [
        f"{part}: {name}"
        for part, names in wanted.items()
        for name in names or [""]
        if part not in present or (name and name not in present[part])
    ]


def test_nothing_public_has_gone():
    assert recorded() and lacking(recorded(), surface()) == []


def test_all_that_is_public_is_on_record():
    assert lacking(surface(), recorded()) == [], f"if it is meant to stay, run {__file__}"


if __name__ == "__main__":
    old, new = recorded(), surface()
    parts = {p: list(dict.fromkeys([*old.get(p, ()), *new.get(p, ())])) for p in old | new}
    lines = [f"{json.dumps(part)}: {json.dumps(names)}" for part, names in parts.items()]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
