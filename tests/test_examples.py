"""A user's own benchmark and backend, found by a path or an entry point."""

from pathlib import Path

import pytest

import zheval

EXAMPLES = Path(__file__).parents[1] / "examples"
ALWAYS_A = f"{EXAMPLES / 'constant.py'}:A"


def test_the_example_benchmark_runs_on_the_example_backend(cli):
    run = cli("run", EXAMPLES / "idioms.py", "--model", ALWAYS_A, "--rotate", "--json").run
    assert (run["items"], run["answers"]) == (9, {"A": 9})
    assert run["metrics"]["accuracy"]["value"] == pytest.approx(1 / 3)


def test_a_change_to_the_module_changes_the_signature(cli, tmp_path):
    module, source = tmp_path / "mine.py", (EXAMPLES / "idioms.py").read_text(encoding="utf-8")
    signatures = set()
    for text in (source, source.replace("是什么意思", "的含义是什么呢")):
        module.write_text(text, encoding="utf-8")
        signatures.add(cli("run", module, "--model", ALWAYS_A, "--json").run["signature"])
    assert len(signatures) == 2


def test_an_installed_package_adds_names_through_entry_points(cli, tmp_path, monkeypatch):
    info = tmp_path / "site" / "mine-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: mine\nVersion: 1.0\n", encoding="utf-8")
    (info / "entry_points.txt").write_text(
        "[zheval.benchmarks]\nidioms = idioms:Idioms\n[zheval.backends]\nsay = constant:Constant\n",
        encoding="utf-8",
    )
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.syspath_prepend(EXAMPLES)
    assert cli("run", "idioms", "--model", "say:B", "--json").run["answers"] == {"B": 3}


@pytest.mark.parametrize(("source", "words"), [("x = 1", "exactly one"), ("1 / 0", "ZeroDivision")])
def test_a_broken_module_is_named(cli, tmp_path, source, words):
    (tmp_path / "mine.py").write_text(source, encoding="utf-8")
    error = cli("prompts", tmp_path / "mine.py", status=2).err
    assert "mine.py" in error and words in error


def test_an_option_cannot_hide_in_another_part_of_the_signature(cli, tmp_path):
    source = (EXAMPLES / "idioms.py").read_text(encoding="utf-8")
    mine = tmp_path / "mine.py"
    mine.write_text(source.replace('name = "idioms"', "round: int = 1"), encoding="utf-8")
    assert "Rename the option" in cli("prompts", f"{mine}:round=2", status=2).err
    assert cli("run", mine, "--model", ALWAYS_A, "--json").run["label"] == "idioms"
    mine.unlink()
    assert "Put it back" in cli("compare", "last", "last", status=2).err


@pytest.mark.parametrize("limit", [{"budget_tokens": -5}, {"budget": "much"}])
def test_a_bad_limit_is_an_input_error(limit):
    with pytest.raises(zheval.InputError, match="cannot be"):
        zheval.evaluate("sample", ALWAYS_A, **limit)


def test_a_score_that_is_no_number_is_refused_and_never_stored(cli, tmp_path):
    source = (EXAMPLES / "idioms.py").read_text(encoding="utf-8") + (
        "\n    async def score(self, item, turns, judge):\n"
        "        from zheval import Score\n"
        "        return Score('answered', {'accuracy': float('nan')})\n"
    )
    (tmp_path / "mine.py").write_text(source, encoding="utf-8")
    assert "no finite number" in cli("run", tmp_path / "mine.py", "--model", ALWAYS_A, status=2).err
    assert not cli("show", "last", "--json").run["complete"]
