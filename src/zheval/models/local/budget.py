"""How much work goes into one forward pass."""

from dataclasses import dataclass
from typing import Any

import torch

_FEWEST_TOKENS = 16


@dataclass
class Budget:
    sequences: int
    tokens: int
    """The most new tokens in a pass. On the plain path a longer sequence goes alone."""
    remembered: int
    """The most tokens whose keys and values are kept. One sequence is always allowed."""

    def halve(self) -> bool:
        """Ask for half the memory. False if the budget was already the smallest."""
        if self.sequences == 1 and self.tokens <= _FEWEST_TOKENS:
            return False
        self.sequences = max(1, self.sequences // 2)
        self.tokens = max(_FEWEST_TOKENS, self.tokens // 2)
        self.remembered //= 2
        return True


def plan_budget(model: Any, batch_size: int | None) -> Budget:
    """On GPUs, what the free memory holds. Elsewhere, passes of a few seconds at most."""
    config = model.config.get_text_config()
    width = model.get_input_embeddings().weight.shape[-1]
    heads = getattr(config, "num_attention_heads", None) or 1
    head_width = getattr(config, "head_dim", None) or width // heads
    key_width = head_width * (getattr(config, "num_key_value_heads", None) or heads)
    layers = getattr(config, "num_hidden_layers", None) or 1
    key_value_bytes = 2 * layers * key_width * model.dtype.itemsize

    gpus = {weight.device for weight in model.parameters() if weight.is_cuda}
    if gpus:
        torch.cuda.empty_cache()  # What loading left cached would count as taken.
        free = min(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus)
        # A token's activations come to some dozens of hidden states, and the rest is headroom.
        tokens = min(8192, free // 4 // (64 * width * model.dtype.itemsize))
        sequences, memory = 256, free * len(gpus) // 2
    else:
        weights = model.num_parameters()
        tokens = min(512, 100_000_000_000 // weights)
        sequences, memory = 64, max(1 << 30, weights)
    sequences = batch_size or sequences
    return Budget(sequences, max(128, tokens, sequences), memory // key_value_bytes)
