"""The readers against replies with known meanings."""

import json
import tomllib
from pathlib import Path

import pytest

from zheval.scoring.reading import read_choice, read_pair


def cases(name):
    text = (Path(__file__).parent / "cases" / f"{name}.toml").read_text(encoding="utf-8")
    return [
        pytest.param(intended, reply, settings, id=f"{topic}-{number}")
        for topic, settings in tomllib.loads(text).items()
        for number, (intended, reply) in enumerate(settings.pop("cases"), 1)
    ]


def meaning(reading, reply):
    """A reading in the words of the labels, after checking that its fields agree."""
    assert (reading.outcome == "answered") == (reading.answer is not None)
    if reading.outcome != "unparsed":
        assert reading.evidence
    assert (reading.evidence or "") in reply
    if reading.outcome == "refused":
        return "refusal"
    return reading.answer or ("ambiguous" if reading.undecided else "none")


@pytest.mark.parametrize(
    ("intended", "reply", "settings"), cases("choice") + cases("choice_wording")
)
def test_a_choice_is_read_as_intended(intended, reply, settings):
    assert meaning(read_choice(reply, **settings), reply) == intended


@pytest.mark.parametrize(("intended", "reply", "settings"), cases("pair"))
def test_a_preference_is_read_as_intended(intended, reply, settings):
    assert meaning(read_pair(reply, **settings), reply) == intended


def test_every_extraction_vector_is_read_as_intended(shared):
    lines = (shared / "protocols/vectors/extraction.jsonl").read_text(encoding="utf-8").splitlines()
    rows = [json.loads(line) for line in lines]
    read = {
        row["id"]: meaning(
            read_pair(row["reply"])
            if row["kind"] == "pair"
            else read_choice(row["reply"], row["options"]),
            row["reply"],
        )
        for row in rows
    }
    assert len(read) >= 90
    assert read == {row["id"]: row["intended"] for row in rows}
