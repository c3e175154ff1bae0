"""A backend in one module: a baseline that gives the same reply to everything.

zheval run sample --model examples/constant.py:A
"""

from collections.abc import AsyncGenerator, Sequence
from typing import Any

from zheval import Backend, Call, Reply


class Constant(Backend):
    batch = 100

    def identity(self) -> dict[str, Any]:
        return {"reply": self.name}

    async def answer(self, calls: Sequence[Call]) -> AsyncGenerator[dict[int, Reply], None]:
        yield {position: Reply(text=self.name) for position in range(len(calls))}
