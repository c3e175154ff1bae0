"""The prefix tree of a list of sequences."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int64]

NO_IDS: Ids = np.empty(0, dtype=np.int64)


def common_length(first: Ids, second: Ids) -> int:
    """The length of the prefix that two sequences share."""
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length


def tree_order(sequences: Sequence[Ids]) -> list[int]:
    """The order in which each sequence shares as much as it can with the one before it."""
    return sorted(range(len(sequences)), key=lambda index: sequences[index].tobytes())


def number_nodes(sequences: Sequence[Ids]) -> tuple[list[Ids], list[int]]:
    """Number the elements from 0, reusing the numbers of a prefix shared with the sequence before.

    Returns the numbers of each sequence, and the length of its shared prefix. For sequences in
    `tree_order`, this is a depth-first numbering of their prefix tree.
    """
    paths, shared = [], []
    previous, path, count = NO_IDS, NO_IDS, 0
    for sequence in sequences:
        common = common_length(previous, sequence)
        added = len(sequence) - common
        path = np.concatenate([path[:common], np.arange(count, count + added)])
        paths.append(path)
        shared.append(common)
        previous, count = sequence, count + added
    return paths, shared
