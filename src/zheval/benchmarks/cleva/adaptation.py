"""How a template's questions are put to a model: the method, its settings, and the prompt."""

from collections.abc import Sequence
from typing import Literal, Self

import msgspec
from msgspec import Struct, structs

from zheval.benchmarks.cleva.templates import Affixes, Template
from zheval.core.items import LETTERS, Item
from zheval.core.specs import Amount, Count, Natural

Method = Literal["generation", "joint", "separate", "language"]


class Settings(Struct, frozen=True):
    """A folder's `infer_params.json`. None leaves a setting to the method."""

    max_train_instances: Natural | None = None
    max_tokens: Natural | None = None
    temperature: Amount | None = None
    stop_sequences: tuple[str, ...] | None = None
    num_outputs: Count | None = None
    sample_train: bool | None = None
    multi_label: bool | None = None


class Adaptation(Struct, frozen=True, omit_defaults=True):
    """All that is needed to ask about an item, besides its text and its shots."""

    method: Method = "generation"
    instruction: str = ""
    before: str = ""
    after: str = ""
    """Both go around the question."""
    answer_context: str = ""
    shot_end: str = "\n"
    shots: int = 5
    sample_train: bool = True
    multi_label: bool = False
    max_tokens: int = 20
    temperature: float = 0.0
    stop: tuple[str, ...] = ()
    outputs: int = 1

    @classmethod
    def of(cls, item: Item) -> Self:
        return msgspec.convert(item.details["adaptation"], cls)

    @property
    def generates(self) -> bool:
        return self.method in ("generation", "joint")

    def prompt(self, item: Item, shots: Sequence[Item]) -> str:
        blocks = [f"{self.instruction}\n"] if self.instruction else []
        for shot in shots:
            blocks.append(self._asked(shot) + self.answer_context + self._answer(shot))
        context = self.answer_context.rstrip() if self.generates else self.answer_context
        return "\n".join([*blocks, self._asked(item) + context])

    def _asked(self, item: Item) -> str:
        options = zip(LETTERS, item.options if self.method == "joint" else (), strict=False)
        listed = "".join(f"{letter}. {text}\n" for letter, text in options)
        return self.before + item.question + self.after + listed

    def _answer(self, shot: Item) -> str:
        right = (shot.gold or "") if self.method == "joint" else shot.references
        shown = ", ".join(right if self.multi_label else right[:1]) if right else "n/a"
        return shown + self.shot_end


_GENERATION = Adaptation(multi_label=True, stop=("\n",))
_COPYRIGHT = Adaptation(shots=0, max_tokens=1024, temperature=0.2)
_CODE = Adaptation(
    shots=0, max_tokens=600, temperature=0.2, stop=("\nclass", "\ndef", "\nif", "\nprint")
)
_SAMPLING = ("max_tokens", "temperature")
_SHOTS = ("shots", "sample_train")
_EVERYTHING = (*_SAMPLING, *_SHOTS, "multi_label", "stop", "outputs")
_BY_MUL_AS_GEN = {
    None: (_GENERATION, _EVERYTHING),
    True: (Adaptation("joint", max_tokens=1), (*_SAMPLING, *_SHOTS, "multi_label")),
    False: (Adaptation("separate"), _SHOTS),
}


def adapt(task: str, template: Template | Affixes, settings: Settings) -> Adaptation:
    """The method's defaults, overridden by those of the folder's settings that it heeds."""
    given = {
        "shots": settings.max_train_instances,
        "sample_train": settings.sample_train,
        "multi_label": settings.multi_label,
        "max_tokens": settings.max_tokens or None,
        "temperature": settings.temperature,
        "stop": settings.stop_sequences,
        "outputs": settings.num_outputs,
    }
    defaults, heeded = _defaults(task, template)
    return structs.replace(defaults, **{k: given[k] for k in heeded if given[k] is not None})


def _defaults(task: str, template: Template | Affixes) -> tuple[Adaptation, tuple[str, ...]]:
    instruction = template.instruction or ""
    if task == "language_modeling":
        return Adaptation("language", shots=0), ()
    if isinstance(template, Affixes):
        return structs.replace(
            _GENERATION,
            instruction=instruction,
            before=template.input_prefix,
            after=template.input_suffix,
            answer_context=template.output_prefix,
            shot_end=template.output_suffix,
        ), _EVERYTHING
    if task == "copyright":
        return _COPYRIGHT, (*_SAMPLING, "outputs")
    if task == "code_synthesis":
        before = instruction and f"{instruction}\n\n\n"
        return structs.replace(_CODE, before=before), (*_SAMPLING, "stop")
    base, heeded = _BY_MUL_AS_GEN[template.meta.mul_as_gen if template.meta else None]
    context = template.answer_context or ""
    return structs.replace(base, instruction=instruction, answer_context=context), heeded
