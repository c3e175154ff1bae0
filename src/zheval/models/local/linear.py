"""Float32 linear layers through oneDNN on x86 CPUs.

Torch gives them to MKL, which leaves much of an AMD core unused and packs the weights anew at
each call. oneDNN is in the same wheel and can keep them packed. A packed weight replaces the
original, so no more memory is used.
"""

from collections import Counter
from typing import Any

import torch


class _OneDnnLinear(torch.nn.Linear):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        linear = torch.ops.mkldnn._linear_pointwise
        output: torch.Tensor = linear(input, self.weight, self.bias, "none", [], "")
        return output


def use_onednn(model: Any, usual_tokens: int) -> None:
    """Switch the model's linear layers over, if it is float32 on a CPU that oneDNN suits."""
    if not (
        model.device.type == "cpu"
        and model.dtype == torch.float32
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")
    ):
        return
    uses = Counter(id(weight) for _, weight in model.named_parameters(remove_duplicate=False))
    for module in model.modules():
        if type(module) is torch.nn.Linear:
            if uses[id(module.weight)] == 1:  # A head tied to the embeddings stays as it is.
                pack = torch.ops.mkldnn._reorder_linear_weight
                _set_weight(module, pack(module.weight.detach(), usual_tokens))
            module.__class__ = _OneDnnLinear


def restore_linear(model: Any) -> None:
    """Undo `use_onednn`."""
    for module in model.modules():
        if isinstance(module, _OneDnnLinear):
            if module.weight.is_mkldnn:
                _set_weight(module, module.weight.to_dense())
            module.__class__ = torch.nn.Linear  # type: ignore[assignment]


def _set_weight(module: torch.nn.Linear, weight: torch.Tensor) -> None:
    module.weight = torch.nn.Parameter(weight, requires_grad=False)
