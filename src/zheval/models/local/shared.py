"""The tuned path: each token of the requests' prefix tree is computed once, with no padding."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from zheval.models.local.budget import Budget
from zheval.models.local.drafts import Draft, advance
from zheval.models.local.forward import log_probabilities
from zheval.models.local.memory import Memory
from zheval.models.local.prefixes import NO_IDS, Ids, common_length, number_nodes, tree_order
from zheval.models.local.spans import Span
from zheval.models.local.tiles import Run
from zheval.models.local.tree import Tree


def score(tree: Tree, budget: Budget, spans: Sequence[Span]) -> Iterator[list[Span]]:
    """Score spans, and yield those finished after each pass.

    The tree is walked depth first, so only one sequence's keys and values outlive a pass.
    """
    spans = [spans[index] for index in tree_order([span.inputs for span in spans])]
    paths, shared = number_nodes([span.inputs for span in spans])
    # For every scored token: the node whose logits predict it, and the span that it belongs to.
    nodes = np.concatenate([path[s.start - 1 :] for s, path in zip(spans, paths, strict=True)])
    targets = np.concatenate([span.targets for span in spans])
    owners = np.repeat(np.arange(len(spans)), [len(span.targets) for span in spans])
    last_nodes = np.array([path[-1] for path in paths])
    totals = np.zeros(len(spans))

    memory, slots, computed = Memory(), NO_IDS, 0
    for pieces in _passes(spans, shared, budget):
        size = sum(len(tokens) for _, tokens in pieces)
        free, runs = memory.vacant(size, [slots]), []
        for start, tokens in pieces:
            slots, free = np.concatenate([slots[:start], free[: len(tokens)]]), free[len(tokens) :]
            runs.append(Run(tokens, slots))
        here = (computed <= nodes) & (nodes < computed + size)
        wanted, rows = np.unique(nodes[here] - computed, return_inverse=True)
        values = log_probabilities(tree.forward(runs, memory, wanted), rows, targets[here])
        np.add.at(totals, owners[here], values)
        finished = range(*np.searchsorted(last_nodes, [computed, computed + size]))
        for index in finished:
            spans[index].loglikelihood = float(totals[index])
        computed += size
        yield [spans[index] for index in finished]


def _passes(
    spans: Sequence[Span], shared: Sequence[int], budget: Budget
) -> Iterator[list[tuple[int, Ids]]]:
    """The spans' unshared tokens, cut into passes of pieces, each with its first position."""
    pieces: list[tuple[int, Ids]] = []
    room = budget.tokens
    for span, start in zip(spans, shared, strict=True):
        while len(tokens := span.inputs[start : start + room]):
            pieces.append((start, tokens))
            start, room = start + len(tokens), room - len(tokens)
            if room == 0 or len(pieces) == budget.sequences:
                yield pieces
                pieces, room = [], budget.tokens
    if pieces:
        yield pieces


@dataclass
class _Row:
    draft: Draft
    slots: Ids
    """Those of the tokens computed so far."""
    pending: Ids


def generate(tree: Tree, budget: Budget, drafts: Sequence[Draft]) -> Iterator[list[Draft]]:
    """Write replies, and yield the drafts that each pass worked on.

    A finished reply leaves the batch at once. The next prompt takes its place, and is read in the
    same passes that write the others' tokens, from where it parts from the prompt before it.
    """
    waiting = deque(drafts[index] for index in tree_order([draft.tokens for draft in drafts]))
    memory = Memory()
    rows: list[_Row] = []
    latest, latest_tokens = _Row(waiting[0], NO_IDS, NO_IDS), NO_IDS
    while rows or waiting:
        held = [row.slots for row in (*rows, latest)]
        promised = memory.held(held) + sum(row.draft.longest - len(row.slots) for row in rows)
        demand = sum(len(row.pending) for row in rows)
        free = memory.vacant(budget.tokens if waiting else min(demand, budget.tokens), held)
        runs: list[Run] = []
        while len(free):
            if len(runs) == len(rows):
                if not waiting or len(rows) == budget.sequences:
                    break
                tokens = waiting[0].tokens
                # The last token is computed even if it is shared, since its logits are needed.
                common = common_length(latest_tokens, tokens[:-1])
                promised += waiting[0].longest - common
                if rows and promised > budget.remembered:
                    break
                latest = _Row(waiting.popleft(), latest.slots[:common], tokens[common:])
                latest_tokens = tokens
                rows.append(latest)
            row = rows[len(runs)]
            new, row.pending = row.pending[: len(free)], row.pending[len(free) :]
            row.slots, free = np.concatenate([row.slots, free[: len(new)]]), free[len(new) :]
            runs.append(Run(new, row.slots))

        ready = [row for row in rows if not len(row.pending)]  # All but a half-read last prompt.
        ends = np.cumsum([len(run.tokens) for run in runs]) - 1
        advance([row.draft for row in ready], tree.forward(runs, memory, ends[: len(ready)]))
        for row in ready:
            row.pending = np.array(row.draft.written[-1:])
        yield [row.draft for row in rows]
        rows = [row for row in rows if not row.draft.finished]
