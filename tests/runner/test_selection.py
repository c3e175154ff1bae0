from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from zheval.benchmarks.selection import apportion


def ids(cli, *flags):
    return [line["item"] for line in cli("prompts", "sample", *flags).lines]


def test_a_limit_takes_the_first_of_each_subject(cli):
    assert ids(cli, "--limit", 1, "--subjects", "science,history") == ["history/0", "science/0"]


def test_a_sample_is_stratified_and_follows_its_seed(cli):
    drawn = ids(cli, "--sample", 12)
    assert set(Counter(name.partition("/")[0] for name in drawn).values()) == {2}
    assert drawn == ids(cli, "--sample", 12) != ids(cli, "--sample", 12, "--seed", 1)


@given(st.integers(1, 300), st.dictionaries(st.text(max_size=2), st.integers(1, 60), min_size=1))
def test_places_are_all_given_and_no_group_is_left_out(size, counts):
    shares = apportion(size, counts)
    assert sum(shares.values()) == min(size, sum(counts.values()))
    assert all((size < len(counts)) or 1 <= shares[name] <= counts[name] for name in counts)
