"""Keys and values, kept in one slot per token, so that sequences can share a prefix's slots."""

from collections.abc import Iterable

import numpy as np
import torch

from zheval.models.local.prefixes import Ids

_GROWTH = 1.25


class Memory:
    def __init__(self) -> None:
        self._size = 0
        self._pools: dict[tuple[int, str], torch.Tensor] = {}

    def held(self, sequences: Iterable[Ids]) -> int:
        """How many slots the sequences take together."""
        return self._size - len(self._free(sequences))

    def vacant(self, count: int, sequences: Iterable[Ids]) -> Ids:
        """`count` slots that none of the sequences holds. All others count as forgotten."""
        free = self._free(sequences)
        if len(free) < count:
            size = int((self._size + count - len(free)) * _GROWTH)
            free = np.concatenate([free, np.arange(self._size, size)])
            self._size = size
        return free[:count]

    def write(self, name: tuple[int, str], slots: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
        """Put one layer's new keys or values in their slots, and return all its slots."""
        pool = self._pools.get(name)
        if pool is None or len(pool) < self._size:
            grown = new.new_empty((self._size, *new.shape[1:]))
            if pool is not None:
                grown[: len(pool)] = pool
            pool = self._pools[name] = grown
        pool[slots] = new
        return pool

    def _free(self, sequences: Iterable[Ids]) -> Ids:
        free = np.ones(self._size, dtype=np.bool_)
        for slots in sequences:
            free[slots] = False
        return np.flatnonzero(free)
