"""One forward pass, with the vocabulary projected only at the positions that need it."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from zheval.core.errors import StopError
from zheval.models.local.prefixes import Ids

_NORMALISED_AT_ONCE = 256


@torch.inference_mode()
def logits_at(model: Any, tokens: Ids, wanted: Ids, **inputs: torch.Tensor) -> torch.Tensor:
    """A row of logits for each of `wanted`, which are indices into the flattened batch `tokens`."""
    index = torch.from_numpy(wanted)
    narrowed = False

    def narrow(_: torch.nn.Module, arguments: tuple[torch.Tensor, ...]) -> torch.Tensor | None:
        nonlocal narrowed
        narrowed = len(arguments) == 1 and arguments[0].shape[:-1] == tokens.shape
        return arguments[0].flatten(0, 1)[index][None] if narrowed else None

    head = model.get_output_embeddings() or torch.nn.Identity()
    with head.register_forward_pre_hook(narrow):
        input_ids = torch.from_numpy(tokens).to(model.device)
        inputs = {name: tensor.to(model.device) for name, tensor in inputs.items()}
        logits: torch.Tensor = model(input_ids=input_ids, use_cache=False, **inputs).logits
    return logits[0] if narrowed else logits.flatten(0, 1)[index]


@torch.inference_mode()
def log_probabilities(logits: torch.Tensor, rows: Ids, tokens: Ids) -> NDArray[np.float64]:
    """The log-probability of each token under its row of logits, worked out in float32."""
    parts = torch.split(logits, _NORMALISED_AT_ONCE)
    totals = torch.cat([part.float().logsumexp(-1) for part in parts])
    index = torch.from_numpy(rows)
    values = logits[index, torch.from_numpy(tokens)].float() - totals[index]
    check_finite(values)
    return values.cpu().numpy().astype(np.float64)


def check_finite(values: torch.Tensor) -> None:
    if not values.isfinite().all():
        raise StopError(
            "the model's output is not a finite number",
            "If it overflows, use dtype=bfloat16 or dtype=float32. Else the weights are damaged.",
        )
