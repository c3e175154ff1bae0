"""The steps that reading a choice and reading a pair share."""

import re
from collections.abc import Callable, Iterable, Sequence

from zheval.scoring.reading.conclusions import together
from zheval.scoring.reading.corrections import correction, overrules
from zheval.scoring.reading.force import Force, force
from zheval.scoring.reading.precedence import last_word
from zheval.scoring.reading.refusal import CANNOT_TELL, DECLINES
from zheval.scoring.reading.results import Reading
from zheval.scoring.reading.sketch import Sketch, Verdict

_BUT = re.compile(r"但|不过|然而|可是|一般来说|通常|单就|就这道?题|but(?![a-z])|however|that said")

Infer = Callable[[Sketch], Verdict | None]
"""Finds the verdict that a sketch implies without declaring it."""
_Finding = tuple[Sketch, Verdict]


def settle(
    sketch: Sketch,
    verdicts: Iterable[Verdict],
    infer: Infer,
    labels: Sequence[str],
    *,
    multiple: bool = False,
) -> Reading:
    """Read a sketch from its declared `verdicts`, and failing those from what `infer` finds."""
    by_force: dict[Force, list[Verdict]] = {degree: [] for degree in Force}
    for verdict in sorted(verdicts, key=lambda verdict: verdict.end):
        by_force[force(sketch, verdict)].append(verdict)

    if by_force[Force.FIRM]:
        finding = _standing(sketch, by_force[Force.FIRM], infer)
    elif doubt := DECLINES.search(sketch.text) or CANNOT_TELL.search(sketch.text):
        finding = _despite(sketch, doubt.end(), infer)
        if finding is None:
            evidence = sketch.traced.quote(*doubt.span())
            if doubt.re is DECLINES:
                return Reading("refused", None, evidence)
            return Reading("unparsed", None, evidence, undecided=True)
    else:
        inferred = infer(sketch) or together(by_force[Force.CONDITIONAL])
        finding = (sketch, inferred) if inferred else None

    if finding is None:
        return Reading("unparsed")
    source, verdict = finding
    evidence = source.traced.quote(verdict.start, verdict.end).strip()
    if len(verdict.options) == 1 or (multiple and verdict.options and not verdict.either):
        return Reading("answered", "".join(labels[i] for i in sorted(verdict.options)), evidence)
    return Reading("unparsed", None, evidence, undecided=bool(verdict.options))


def _standing(sketch: Sketch, firm: list[Verdict], infer: Infer) -> _Finding | None:
    """The last of some firm verdicts, unless the reply goes back on it."""
    verdict = last_word(sketch, firm)
    if (second_thought := correction(sketch, verdict)) is None:
        return sketch, verdict
    rest, retracted = second_thought
    if later := [other for other in firm if other.end > len(sketch.text) - len(rest.text)]:
        return sketch, last_word(sketch, later)
    if (inferred := infer(rest)) and (retracted or overrules(rest, inferred)):
        return rest, inferred
    return None if retracted else (sketch, verdict)


def _despite(sketch: Sketch, doubt_end: int, infer: Infer) -> _Finding | None:
    """The option that a reply names after all, having declined or said that it cannot tell."""
    if (but := _BUT.search(sketch.text, doubt_end)) is None:
        return None
    rest = sketch.after(but.end())
    inferred = infer(rest)
    return (rest, inferred) if inferred and len(inferred.options) == 1 else None
