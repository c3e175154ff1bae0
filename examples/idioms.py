"""A benchmark in one module: pick the meaning of an idiom. The questions are model-written.

zheval run examples/idioms.py --model hf:HuggingFaceTB/SmolLM2-135M-Instruct --rotate
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from zheval import ChoiceBenchmark, Context, Item, Protocol

IDIOMS = [
    ("画蛇添足", ("多此一举", "技艺高超", "半途而废"), "A"),
    ("守株待兔", ("耐心钻研", "坐等侥幸", "严阵以待"), "B"),
    ("亡羊补牢", ("损失惨重", "推卸责任", "及时补救"), "C"),
]


def prompt(item: Item, shots: Sequence[Item]) -> str:
    options = [f"{letter}. {text}" for letter, text in zip("ABC", item.options, strict=True)]
    return "\n".join([f"“{item.question}”是什么意思？", *options, "答案："])


class Idioms(ChoiceBenchmark):
    name = "idioms"
    protocols: ClassVar[Mapping[str, Protocol]] = {
        "official": Protocol(prompt, before_letter="", shots_range=(0, 0)),
        "official-chat": Protocol(prompt, shots_range=(0, 0)),
    }

    def items(self, context: Context) -> Iterator[Item]:
        for number, (idiom, meanings, answer) in enumerate(IDIOMS):
            yield Item(id=str(number), question=idiom, options=meanings, gold=answer)
