"""The options of an `hf:` model."""

import re
from dataclasses import dataclass
from typing import Literal

from zheval.core.errors import unknown
from zheval.core.specs import Count

Hub = Literal["huggingface", "modelscope"]


@dataclass(frozen=True, kw_only=True)
class LocalOptions:
    device: str = "auto"
    """`auto`, `cpu`, `cuda`, `cuda:N`, `mps`, or `spread` for one model over all visible GPUs."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    batch_size: Count | None = None
    """The most sequences in one forward pass."""
    max_length: Count | None = None
    """The context in tokens, in place of the one in the model's configuration."""
    adapter: str | None = None
    """A PEFT adapter's folder or hub name."""
    chat_template: str = "auto"
    """`auto` for the model's own, `none`, or the path of a Jinja file."""
    thinking: bool | None = None
    """The chat template's thinking switch; None leaves it as the template has it."""
    hub: Hub = "huggingface"
    commit: str | None = None
    """A commit, tag or branch on the hub."""
    trust_remote_code: bool = False
    plain: bool = False
    """Run the model just as transformers does, with no shared prefixes."""
    threads: Count | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|mps|spread|cuda(:[0-9]+)?", self.device):
            raise unknown("device", self.device, ("auto", "cpu", "cuda", "cuda:0", "mps", "spread"))
