from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st
from mutations import changed_text

from zheval.benchmarks.registry import is_path
from zheval.benchmarks.suites import find_suite
from zheval.core.errors import InputError
from zheval.core.specs import parse_benchmark

SUITE = 'about = "两项"\nbenchmarks = ["cmmlu:shots=0,data=d", "./题目.csv:examples=e.csv"]\n'


@given(st.randoms())
def test_any_suite_is_refused_or_has_only_absolute_paths(tmp_path_factory, random):
    path = tmp_path_factory.mktemp("suite") / "any.toml"
    path.write_text(changed_text(SUITE, random), encoding="utf-8")
    try:
        suite = find_suite(str(path))
    except InputError:
        return
    names = [parse_benchmark(spec)[0] for spec in suite.benchmarks]
    assert names
    assert all(Path(name).is_absolute() for name in names if is_path(name))
