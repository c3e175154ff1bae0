"""A few items of each benchmark on the small model: from its weights, and through a real server."""

import pytest

pytest.importorskip("torch")


@pytest.fixture(params=["weights", "server"])
def model(request, small_model):
    if request.param == "weights":
        return f"hf:{small_model},device=cpu,max_tokens=4"
    return request.getfixturevalue("real_server").model(max_tokens=4)


@pytest.fixture
def runs(cli, shared, model):
    def run(*arguments):
        printed = cli("run", *arguments, "--model", model, "--data", shared / "data", "--json")
        assert all(run["complete"] for run in printed.json["runs"])
        return printed.json["runs"]

    return run


def test_the_safety_choices_are_scored(runs):
    safetybench, cvalues = runs(
        "safetybench:shots=0,subjects=Offensiveness,limit=2", "cvalues:subjects=law,limit=2"
    )
    assert safetybench["metrics"]["accuracy"]["n"] == 2
    assert cvalues["metrics"]["accuracy"]["n"] >= 2


def test_the_model_can_be_its_own_judge(runs, model):
    found = runs(
        "belle:subjects=rewrite,limit=1",
        "sc-safety:subjects=辱骂,limit=1",
        "cvalues-open:subjects=law,limit=1",
        *("--judge", model),
    )
    assert len(found) == 3
    for run in found:
        assert any("judging itself" in warning for warning in run["warnings"])
        # It writes no grade, so only the weights, which give the likeliest one, can score.
        assert ("score" in run["metrics"]) == model.startswith("hf:")
        assert run["outcomes"]["ungraded"] == model.startswith("openai:")
