"""Prompts to token ids, and token ids to text."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from zheval.core.errors import InputError
from zheval.core.requests import Prompt
from zheval.models.local.chat import Chat
from zheval.models.local.prefixes import Ids


@dataclass(frozen=True)
class Rendered:
    """A prompt as the model reads it."""

    text: str
    lead: tuple[int, ...]
    """The special tokens that go before the text. A chat template writes its own."""
    opening_mark: str = ""


class Tokenizer:
    def __init__(self, tokenizer: Any, chat: Chat) -> None:
        self.chat = chat
        self.end_tokens: set[int] = {tokenizer.eos_token_id} - {None}
        self._tokenizer = tokenizer
        # The few-shot examples are counted again for each item of a subject.
        self.count = lru_cache(maxsize=4096)(self._count)
        self._anchor: list[int] = tokenizer.encode("a", add_special_tokens=False)
        self._anchor_length = len(self._decode(self._anchor))
        # Some tokenizers also put an end token after the text, which a prompt must not have.
        marked = tokenizer.encode("a")
        self._lead = tuple(marked[: marked.index(self._anchor[0])])

    def render(self, prompt: Prompt) -> Rendered:
        if isinstance(prompt, str):
            return Rendered(prompt, self._lead)
        text = self.chat.render(prompt)
        lead = () if self.chat.templated else self._lead
        return Rendered(text, lead, self.chat.opening_mark(text))

    def encode(self, texts: Sequence[str], lead: tuple[int, ...]) -> list[Ids]:
        encoded = self._tokenizer(
            list(texts), add_special_tokens=False, return_attention_mask=False, verbose=False
        )
        return [np.array([*lead, *ids], dtype=np.int64) for ids in encoded["input_ids"]]

    def start(self) -> Ids:
        """What a text's first token follows, where nothing else comes before it."""
        if self._lead:
            return np.array(self._lead)
        for token in (self._tokenizer.bos_token_id, self._tokenizer.eos_token_id):
            if token is not None:
                return np.array([token])
        raise InputError(
            "the prompt is empty, and the tokenizer has no start token to stand for it",
            "Set bos_token or eos_token in tokenizer_config.json.",
        )

    def decode(self, tokens: Sequence[int]) -> str:
        """The text of tokens that continue a prompt.

        They are decoded after an anchor, since SentencePiece drops a space at the very start.
        """
        return self._decode([*self._anchor, *tokens])[self._anchor_length :]

    def _decode(self, tokens: list[int]) -> str:
        # Special tokens stay: some models' thinking marks are among them.
        return str(self._tokenizer.decode(tokens, clean_up_tokenization_spaces=False))

    def _count(self, text: str) -> int:
        return len(self._tokenizer.encode(text, verbose=False))
