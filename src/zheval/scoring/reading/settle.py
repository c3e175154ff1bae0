"""The steps that reading a choice and reading a pair share."""

import re
from collections.abc import Callable, Iterable, Sequence

from zheval.scoring.reading.conclusions import together
from zheval.scoring.reading.corrections import correction
from zheval.scoring.reading.refusal import CANNOT_TELL, DECLINES
from zheval.scoring.reading.results import Reading
from zheval.scoring.reading.sketch import Sketch, Verdict
from zheval.scoring.reading.verdicts import Force, force, last_word

_BUT = re.compile(r"但|不过|然而|可是|一般来说|通常|单就|就这道?题|but |however|that said")
_UNREAD = Reading("unparsed")


def settle(
    sketch: Sketch,
    verdicts: Iterable[Verdict],
    infer: Callable[[Sketch], Verdict | None],
    labels: Sequence[str],
    *,
    multiple: bool = False,
) -> Reading:
    """Read a sketch from its declared `verdicts`, and failing those from what `infer` finds."""

    def reading(source: Sketch, verdict: Verdict) -> Reading:
        evidence = source.traced.quote(verdict.start, verdict.end)
        if len(verdict.options) == 1 or (multiple and verdict.options):
            answer = "".join(labels[option] for option in sorted(verdict.options))
            return Reading("answered", answer, evidence)
        return Reading("unparsed", None, evidence, undecided=bool(verdict.options))

    forces = {verdict: force(sketch, verdict) for verdict in verdicts}
    firm = [verdict for verdict in forces if forces[verdict] is Force.FIRM]
    if verdict := last_word(firm):
        if (second_thought := correction(sketch, verdict)) is None:
            return reading(sketch, verdict)
        rest, retracted = second_thought
        start = len(sketch.text) - len(rest.text)
        if later := last_word(other for other in firm if other.end > start):
            return reading(sketch, later)
        inferred = infer(rest)
        if inferred and (retracted or len(inferred.options) == 1):
            return reading(rest, inferred)
        return _UNREAD if retracted else reading(sketch, verdict)

    # What a reply says while it declines, or says that it cannot tell, is no answer.
    declines = DECLINES.search(sketch.text)
    doubt = declines or CANNOT_TELL.search(sketch.text)
    if doubt is None:
        rest = sketch
    else:
        but = _BUT.search(sketch.text, doubt.end())
        rest = sketch.after(but.end() if but else len(sketch.text))
    inferred = infer(rest)
    if inferred and (doubt is None or len(inferred.options) == 1 or multiple):
        return reading(rest, inferred)
    if doubt:
        evidence = sketch.traced.quote(*doubt.span())
        return Reading("refused" if declines else "unparsed", None, evidence, not declines)
    supposed = [verdict for verdict in forces if forces[verdict] is Force.SUPPOSED]
    either = together(sorted(supposed, key=lambda verdict: verdict.end))
    if either and len(either.options) > 1 and not multiple:
        return reading(sketch, either)
    return _UNREAD
