"""A model run on a prefix tree, one pass at a time."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from zheval.models.local.attention import IMPLEMENTATION, TreePass
from zheval.models.local.forward import logits_at
from zheval.models.local.memory import Memory
from zheval.models.local.prefixes import Ids
from zheval.models.local.tiles import Run


class Tree:
    def __init__(self, model: Any) -> None:
        self.layers = 0
        """How many layers attended through the tree in the latest pass."""
        self.windowed = False
        """Whether any of them had a sliding window."""
        self._model = model
        self._last_mlp = _last_mlp(model)

    def forward(self, runs: Sequence[Run], memory: Memory, wanted: Ids) -> torch.Tensor:
        """Compute the runs' tokens, and give logits for `wanted`, which are indices among them."""
        tokens = np.concatenate([run.tokens for run in runs])[None]
        positions = torch.from_numpy(np.concatenate([run.positions for run in runs]))[None]
        kept = wanted if len(wanted) else np.array([0])  # Not every kernel takes an empty input.
        with (
            _tree_attention(self._model),
            _only_at(self._last_mlp, kept, tokens.size),
            TreePass(runs, memory, self._model.device) as done,
        ):
            logits = logits_at(self._model, tokens, kept, position_ids=positions)
        self.layers, self.windowed = done.layers, done.windowed
        return logits[: len(wanted)]


@contextlib.contextmanager
def _tree_attention(model: Any) -> Iterator[None]:
    config = model.config.get_text_config()
    usual, config._attn_implementation = config._attn_implementation, IMPLEMENTATION
    try:
        yield
    finally:
        config._attn_implementation = usual


def _last_mlp(model: Any) -> torch.nn.Module:
    layers = getattr(model.base_model, "layers", None)
    mlp = getattr(layers[-1], "mlp", None) if layers else None
    return mlp if isinstance(mlp, torch.nn.Module) else torch.nn.Identity()


@contextlib.contextmanager
def _only_at(mlp: torch.nn.Module, kept: Ids, length: int) -> Iterator[None]:
    """Run the last layer's MLP at the kept positions only: no later layer reads the others."""
    index = torch.from_numpy(kept)
    narrowed = False

    def narrow(_: torch.nn.Module, arguments: tuple[torch.Tensor, ...]) -> torch.Tensor | None:
        nonlocal narrowed
        narrowed = len(arguments) == 1 and arguments[0].shape[:-1] == (1, length)
        return arguments[0][:, index] if narrowed else None

    def widen(_: torch.nn.Module, __: object, output: Any) -> Any:
        if not narrowed:
            return output
        states, *routing = output if isinstance(output, tuple) else (output,)
        wide = states.new_zeros((1, length, states.shape[-1]))
        wide[:, index] = states
        return (wide, *routing) if routing else wide

    with mlp.register_forward_pre_hook(narrow), mlp.register_forward_hook(widen):
        yield
