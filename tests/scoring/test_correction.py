"""A seeded simulation: two correlated rounds an item, in groups that a judge treats unevenly."""

from dataclasses import replace

import numpy as np
import pytest

from zheval.scoring.correction import Graded, corrected_mean
from zheval.scoring.moments import Moments

TRIALS = 400
SIZES = np.array([120, 50, 20, 10])
GOOD = np.array([0.8, 0.6, 0.5, 0.3])
"""The mean of people's grades in each group, as a share of the top grade of 2."""
LENIENCY = np.array([0.3, 0.5, 0.2, 0.9])
"""How often the judge gives an item the top grade whatever its replies."""


def draw(random, labelled, macro, leniency=LENIENCY):
    group = np.repeat(range(len(SIZES)), SIZES)
    first, other = random.binomial(2, GOOD[group], (2, len(group)))
    people = np.stack([first, np.where(random.random(len(group)) < 0.7, first, other)])
    judge = np.where(random.random(len(group)) < leniency[group], 2, people)
    seen = np.concatenate([np.arange(size) < n for size, n in zip(SIZES, labelled, strict=True)])
    return [
        Graded(by_judge, by_people if seen[item] else None, item, (g, turn), g if macro else "")
        for turn in (0, 1)
        for item, (g, by_judge, by_people) in enumerate(
            zip(group.tolist(), judge[turn].tolist(), people[turn].tolist(), strict=True)
        )
    ]


def judges_own(replies):
    clusters, moments = {}, Moments()
    for reply in replies:
        clusters.setdefault(reply.cluster, {}).setdefault(reply.part or 0, []).append(reply.judge)
    for cluster in clusters.values():
        moments.add(cluster)
    return moments.estimate([(1 / len(moments.cells), [cell]) for cell in moments.cells])


def covers(estimate, truth):
    interval = estimate.bounded((0, 2))
    return interval.low <= truth <= interval.high


@pytest.mark.parametrize("macro", [False, True], ids=["micro", "macro"])
@pytest.mark.parametrize("labelled", [(36, 15, 6, 3), (10, 10, 10, 10)], ids=["in_step", "equal"])
def test_the_corrected_interval_covers_the_truth_where_the_judges_own_does_not(labelled, macro):
    random = np.random.default_rng(0)
    truth = 2 * np.average(GOOD, weights=None if macro else SIZES)
    runs = [draw(random, labelled, macro) for _ in range(TRIALS)]
    estimates = [corrected_mean(replies, 1) for replies in runs]
    assert 0.93 <= np.mean([covers(found, truth) for found in estimates]) <= 0.985
    assert np.mean([found.value for found in estimates]) == pytest.approx(truth, abs=0.02)
    assert np.mean([covers(judges_own(replies), truth) for replies in runs[:50]]) < 0.2


def test_a_good_judge_narrows_the_interval_and_a_useless_one_does_no_harm():
    random = np.random.default_rng(0)
    good = draw(random, (24, 10, 4, 2), macro=False, leniency=np.full(4, 0.05))
    alone = corrected_mean([replace(reply, judge=None) for reply in good], 1).error
    useless = [replace(reply, judge=random.integers(3)) for reply in good]
    assert corrected_mean(good, 1).error < 0.75 * alone
    assert corrected_mean(useless, 1).error < 1.05 * alone


def test_replies_that_the_judge_left_out_count_by_peoples_grades():
    replies = [Graded(2, 2, n) if n % 2 else Graded(None, 0, n) for n in range(20)]
    assert corrected_mean(replies, 1).value == pytest.approx(1)


def test_a_sample_without_disagreement_does_not_prove_the_judge_right():
    replies = [Graded(1, 1 if n < 20 else None, n) for n in range(10_000)]
    assert corrected_mean(replies, 1).bounded((0, 2)).low < 0.92


@pytest.mark.parametrize("labelled", [(1, 0, 0, 0), (9, 9, 9, 0)])
def test_there_is_no_estimate_without_a_label_in_every_stratum(labelled):
    assert corrected_mean(draw(np.random.default_rng(0), labelled, macro=True), 1) is None
