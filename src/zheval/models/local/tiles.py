"""The layout of one pass's attention: which keys each new token reads.

A pass packs the new tokens of many sequences into one row. One mask over all of them would cost
the square of the pass, so the queries are cut into tiles, and each tile is given only the keys
that its queries can see, a shared prefix once. Tiles of like size go into one attention call.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from zheval.models.local.prefixes import Ids, number_nodes

_ALIGNMENT = 16  # Fused CUDA kernels want a mask's rows aligned.
_LEAST_FILL = 0.85
_MOST_KEYS_IN_A_CALL = 1 << 16


@dataclass(frozen=True)
class Run:
    """The tokens that one sequence gains in a pass."""

    tokens: Ids
    slots: Ids
    """Where the keys and values of the whole sequence are kept, those of `tokens` last."""

    @property
    def positions(self) -> Ids:
        return np.arange(len(self.slots) - len(self.tokens), len(self.slots))


@dataclass(frozen=True)
class Tiles:
    """Tiles padded to one shape. The first axis of each array is the tile."""

    queries: Ids
    """Indices into the pass's tokens."""
    slots: Ids
    visible: NDArray[np.bool_]
    """By tile, query and key: whether the key is the query's own or an earlier one of its text."""
    query_positions: Ids
    key_positions: Ids


def lay_out(runs: Sequence[Run], fetch_cost: float) -> list[Tiles]:
    """Tile a pass. Fetching a key costs as much as attending to it from `fetch_cost` queries."""
    lengths = [len(run.tokens) for run in runs]
    owners = np.repeat(np.arange(len(runs)), lengths)
    positions = np.concatenate([run.positions for run in runs])
    # Replies being written come first, a token each, and want smaller tiles than prompts do.
    singles = next((index for index, length in enumerate(lengths) if length > 1), len(runs))
    layout = []
    for queries in np.split(np.arange(len(owners)), [singles]):
        if len(queries):
            part = runs[owners[queries[0]] : owners[queries[-1]] + 1]
            count = math.ceil(len(queries) / _best_size(part, fetch_cost))
            tiles = [_tile(runs, owners, positions, q) for q in np.array_split(queries, count)]
            layout += [_stack(alike) for alike in _by_size(tiles)]
    return layout


def _best_size(runs: Sequence[Run], fetch_cost: float) -> int:
    """The number of queries in a tile that costs least per query.

    A tile of q queries has about `shared + q * own` keys, each fetched once and then attended to
    q times. That is cheapest per query at q = sqrt(fetch_cost * shared / own).
    """
    _, common = number_nodes([run.slots for run in runs])
    lengths = [len(run.slots) for run in runs]
    queries = sum(len(run.tokens) for run in runs)
    own = max(1.0, (sum(lengths) - sum(common) - lengths[0]) / max(1, queries - 1))
    shared = max(0.0, sum(lengths) / len(runs) - own)
    return max(1, round(math.sqrt(fetch_cost * shared / own)))


def _tile(runs: Sequence[Run], owners: Ids, positions: Ids, queries: Ids) -> Tiles:
    first, last = owners[queries[0]], owners[queries[-1]]
    texts = [run.slots for run in runs[first : last + 1]]
    texts[-1] = texts[-1][: positions[queries[-1]] + 1]
    columns, _ = number_nodes(texts)
    width = max(int(own[-1]) for own in columns) + 1
    slots, key_positions = np.empty((2, width), dtype=np.int64)
    belongs = np.zeros((len(texts), width), dtype=np.bool_)
    for row, (text, own) in enumerate(zip(texts, columns, strict=True)):
        slots[own], key_positions[own], belongs[row, own] = text, np.arange(len(text)), True
    visible = belongs[owners[queries] - first] & (key_positions <= positions[queries, None])
    return Tiles(
        queries[None], slots[None], visible[None], positions[queries][None], key_positions[None]
    )


def _by_size(tiles: list[Tiles]) -> Iterator[list[Tiles]]:
    alike: list[Tiles] = []
    for tile in sorted(tiles, key=lambda tile: -tile.slots.size):
        width = alike[0].slots.size if alike else 0
        if tile.slots.size < _LEAST_FILL * width or len(alike) * width > _MOST_KEYS_IN_A_CALL:
            yield alike
            alike = []
        alike.append(tile)
    yield alike


def _stack(tiles: list[Tiles]) -> Tiles:
    """Pad by repeating a tile's last query, and its last key where no query can see it."""
    height = max(tile.queries.size for tile in tiles)
    width = math.ceil(tiles[0].slots.size / _ALIGNMENT) * _ALIGNMENT
    queries, query_positions = np.empty((2, len(tiles), height), dtype=np.int64)
    slots, key_positions = np.empty((2, len(tiles), width), dtype=np.int64)
    visible = np.zeros((len(tiles), height, width), dtype=np.bool_)
    for index, tile in enumerate(tiles):
        rows = np.minimum(np.arange(height), tile.queries.size - 1)
        keys = np.minimum(np.arange(width), tile.slots.size - 1)
        queries[index], query_positions[index] = (
            tile.queries[0, rows],
            tile.query_positions[0, rows],
        )
        slots[index], key_positions[index] = tile.slots[0, keys], tile.key_positions[0, keys]
        visible[index, :, : tile.slots.size] = tile.visible[0, rows]
    return Tiles(queries, slots, visible, query_positions, key_positions)
