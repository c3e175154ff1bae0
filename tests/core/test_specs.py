from dataclasses import dataclass
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zheval.core.errors import InputError
from zheval.core.specs import Amount, Count, configure, parse_benchmark, parse_model


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("cmmlu", ("cmmlu", {})),
        ("ceval:split=val,shots=0", ("ceval", {"split": "val", "shots": "0"})),
        ("ceval:subjects=law,logic，shots=1", ("ceval", {"subjects": "law,logic", "shots": "1"})),
        (r"C:\题库\a.xlsx:shots=0", (r"C:\题库\a.xlsx", {"shots": "0"})),
    ],
)
def test_a_benchmark_spec_splits_into_a_name_and_options(spec, expected):
    assert parse_benchmark(spec) == expected


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("ollama:qwen3:8b", ("ollama", "qwen3:8b", {})),
        ("openai:m,base_url=http://h:1/v1", ("openai", "m", {"base_url": "http://h:1/v1"})),
        ('vllm:m,extra={"a":1,"b":[2,3]}', ("vllm", "m", {"extra": '{"a":1,"b":[2,3]}'})),
        ('vllm:m,extra={"a":"x,y=1"},b=2', ("vllm", "m", {"extra": '{"a":"x,y=1"}', "b": "2"})),
        ("hf:x,system={a,b=2", ("hf", "x", {"system": "{a", "b": "2"})),
        ("hf:x,system=你好，请简答, 谢谢", ("hf", "x", {"system": "你好，请简答, 谢谢"})),
        (r"C:\own.py:name", (r"C:\own.py", "name", {})),
    ],
)
def test_a_model_spec_splits_into_a_kind_a_name_and_options(spec, expected):
    assert parse_model(spec) == expected


@dataclass
class Options:
    count: Count | None = None
    rate: Amount = 0.0
    switch: bool = False
    names: tuple[str, ...] = ()
    side: Literal["left", "right"] = "left"
    text: str | None = None


def test_options_take_their_declared_types():
    given = {"count": "3", "rate": ".5", "switch": "on", "names": "a, b", "text": "null"}
    assert configure(Options, given, "x") == Options(3, 0.5, True, ("a", "b"), "left", "null")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cuont": "1"}, "Did you mean 'count'"),
        ({"count": "0"}, "a whole number from 1"),
        ({"rate": "nan"}, "a number from 0"),
        ({"switch": "maybe"}, "true or false"),
        ({"side": "rigth"}, "Did you mean 'right'"),
    ],
)
def test_a_bad_option_names_its_remedy(options, words):
    with pytest.raises(InputError, match=words):
        configure(Options, options, "x")


@given(
    st.lists(st.sampled_from([*":,=，{}. -1e", "count=", "rate=", "names=", "side="])).map("".join)
)
def test_any_spec_is_understood_or_refused_clearly(text):
    try:
        parsed = configure(Options, parse_model(f"kind:{text}")[2], "x")
    except InputError as error:
        assert error.remedy
    else:
        assert parsed.count is None or parsed.count >= 1
