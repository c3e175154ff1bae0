import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression
from sklearn.metrics import cohen_kappa_score, confusion_matrix

from zheval.scoring.agreement import agreement, length_bias


def independent(pairs):
    return [[[pair]] for pair in pairs]


@pytest.mark.parametrize("seed", range(4))
def test_kappas_equal_scikit_learns_on_a_scale_with_unused_grades(seed):
    first, second = np.random.default_rng(seed).choice([0, 1, 5, 9], (2, 30)).tolist()
    found = agreement(independent(zip(first, second, strict=True)), 10)
    ours = {None: found.kappa, "linear": found.kappa_linear, "quadratic": found.kappa_quadratic}
    for weights, kappa in ours.items():
        expected = cohen_kappa_score(first, second, labels=range(10), weights=weights)
        assert kappa.value == pytest.approx(expected)
    assert found.confusion == confusion_matrix(first, second, labels=range(10)).tolist()


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1)), min_size=1, max_size=6))
def test_a_few_labels_never_give_an_interval_of_no_width(pairs):
    found = agreement(independent(pairs), 2)
    for metric in filter(None, [found.exact, found.kappa]):
        assert -1 <= metric.low <= metric.value <= metric.high <= 1
        assert metric.high - metric.low > 0.1


def test_kappa_is_absent_when_every_grade_is_the_same():
    found = agreement(independent([(2, 2)] * 20), 3)
    assert (found.exact.value, found.kappa) == (1, None)


def test_a_second_round_that_repeats_the_first_adds_no_certainty():
    pairs = list(map(tuple, np.random.default_rng(0).integers(3, size=(50, 2)).tolist()))
    once, twice = agreement(independent(pairs), 3), agreement([[[p], [p]] for p in pairs], 3)
    assert twice.kappa.low == pytest.approx(once.kappa.low)
    assert twice.exact.low == pytest.approx(once.exact.low)


def replies(points_per_doubling):
    """Longer replies really are better here."""
    random = np.random.default_rng(0)
    doublings = random.uniform(4, 10, 200)
    people = np.round(doublings + random.normal(size=200))
    judge = 0.6 * people + points_per_doubling * doublings + random.normal(0, 0.5, 200)
    return people, judge, (2**doublings).astype(int)


@pytest.mark.parametrize("planted", [0, 0.4, -0.4])
def test_length_bias_is_what_length_adds_beyond_peoples_grade(planted):
    people, judge, length = replies(planted)
    found = length_bias([[reply] for reply in zip(people, judge, length, strict=True)])
    fit = LinearRegression().fit(np.column_stack([people, np.log2(1 + length)]), judge)
    assert found.value == pytest.approx(fit.coef_[1])
    assert planted - 0.2 < found.low < planted < found.high < planted + 0.2


def test_replies_of_one_length_show_no_length_bias():
    assert length_bias([[(n % 3, n % 2, 50)] for n in range(20)]) is None
