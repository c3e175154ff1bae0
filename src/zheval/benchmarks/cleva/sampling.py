"""HELM's draws of shots and of test items. Published scores rest on their every step."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from random import Random

import numpy as np


def draw_shots(answers: Sequence[str | None], shots: int, trial: int, *, sample: bool) -> list[int]:
    """Positions in the train file, in prompt order, from each item's first right answer.

    The answers take turns, the commonest first. Items without one fill what room is left.
    """
    count = min(shots, len(answers))
    if not sample:
        return list(range(len(answers))[count * trial : count * (trial + 1)])
    random = Random(trial)
    pools: defaultdict[str, list[int]] = defaultdict(list)
    unlabelled: list[int] = []
    for position, answer in enumerate(answers):
        (unlabelled if answer is None else pools[answer]).append(position)
    by_size: defaultdict[int, list[str]] = defaultdict(list)
    for answer in sorted(pools):
        by_size[len(pools[answer])].append(answer)
    order = []
    for size in sorted(by_size, reverse=True):
        random.shuffle(by_size[size])
        order += by_size[size]
    drawn: list[int] = []
    turns = cycle(pools[answer] for answer in order)
    while len(drawn) < min(count, len(answers) - len(unlabelled)):
        if pool := next(turns):
            drawn.append(pool.pop(random.randrange(len(pool))))
    return drawn + random.sample(unlabelled, count - len(drawn))


def draw_subset(items: int, most: int | None) -> list[int]:
    """The positions of the test items that `max_eval_instances` keeps, in its order."""
    if most is None or items <= most:
        return list(range(items))
    return [int(n) for n in np.random.RandomState(0).choice(items, most, replace=False)]
