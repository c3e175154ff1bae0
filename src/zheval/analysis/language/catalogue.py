"""One language's words. The English in the source is the key, and is what a gap falls back to."""

import re
import tomllib
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files

from zheval.analysis import figures
from zheval.core.results import Metric

_LONGEST_SENTENCE = 1000


@dataclass(frozen=True)
class Language:
    code: str
    tag: str
    """For HTML's `lang`."""
    title: str

    @cached_property
    def tables(self) -> dict[str, dict[str, str]]:
        folder = files("zheval.analysis.language") / self.code
        return {
            file.name.removesuffix(".toml"): tomllib.loads(file.read_text(encoding="utf-8"))
            for file in folder.iterdir()
        }

    def say(self, phrase: str, /, **values: object) -> str:
        """A front door's own phrase. Whole numbers get their thousands separated."""
        shown = {k: f"{v:,}" if isinstance(v, int) else v for k, v in values.items()}
        return self.tables.get("phrases", {}).get(phrase, phrase).format_map(shown)

    def name(self, name: str) -> str:
        """The name of a metric, an outcome, a kind of group or a category."""
        return self.tables["names"].get(name, name)

    def sentence(self, sentence: str) -> str:
        """A warning or an error, which the library writes and stores in English.

        Only a whole match of a known form is translated, so a reworded one stays in English.
        """
        for form, translation in self._forms if len(sentence) <= _LONGEST_SENTENCE else ():
            if found := form.fullmatch(sentence):
                return translation.format_map(found.groupdict())
        return sentence

    def span(self, metric: Metric, rate: bool, *, signed: bool = False) -> str:
        """A metric's interval; empty for a figure that has no sampling error."""
        if metric.low == metric.high:
            return ""
        low, high = (figures.figure(x, rate, signed=signed) for x in (metric.low, metric.high))
        return self.say("{low} to {high}", low=low, high=high)

    @cached_property
    def _forms(self) -> list[tuple[re.Pattern[str], str]]:
        return [(_form(text), said) for text, said in self.tables.get("sentences", {}).items()]


def _form(text: str) -> re.Pattern[str]:
    parts = re.split(r"\{(\w+)\}", text)
    pattern = "".join(f"(?P<{p}>.+?)" if n % 2 else re.escape(p) for n, p in enumerate(parts))
    return re.compile(pattern, re.DOTALL)


CHINESE = Language("zh", "zh-Hans", "中文")
ENGLISH = Language("en", "en", "English")
LANGUAGES = {language.code: language for language in (CHINESE, ENGLISH)}
