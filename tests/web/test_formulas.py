import re
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zheval.web.formulas import readable


@pytest.mark.parametrize("text", [r"$\frac12$", r"$$\frac12$$", r"\(\frac12\)", r"\[\frac12\]"])
def test_a_formula_becomes_mathml(text):
    assert re.fullmatch("求<math>.*<mfrac>.*</math>。", readable(f"求{text}。"))


@pytest.mark.parametrize(
    "text", ["costs $5 or $8", "$HOME 和 $PATH", r"$\frac{1$", r"$\def\a{\a\a}\a$", "$x_1_2$"]
)
def test_what_is_no_formula_stays_as_written(text):
    assert readable(text) == text


def test_evidence_is_marked_where_it_last_occurs_and_never_splits_a_formula():
    assert readable("选A？<b>选A", "选A") == "选A？&lt;b&gt;<mark>选A</mark>"
    assert re.fullmatch("<mark>B </mark><mark><math>.*</math></mark>", readable("B $x+y$", "B $x"))


def test_a_text_is_never_cut_inside_a_formula():
    assert re.fullmatch("求<math>.*</math>…", readable("求$x+y+z$的值", most=3))


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.names = set()
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.names |= {tag, *(name for name, _ in attributes)}


PIECES = [
    r"\href{javascript:x()}{y}", r"\text{<script>x</script>}", r"\style{color:red}{x}", "<img>",
    r"\color{red}x", r"\text{&lt;img&gt;}", r"\text{&#x3C;img&#x3E;}", r'\hspace{1" onclick="x}',
    r"\class{a}{b}", r"\mbox{</math><img>}", r"\frac{1}{2}", "{", "}", "$", "^", "\\",
]  # fmt: skip


@pytest.mark.parametrize("piece", PIECES)
@given(st.lists(st.sampled_from(PIECES), max_size=2))
def test_no_formula_yields_a_link_a_style_or_a_script(piece, more):
    names = Tags(readable(f"${piece}{''.join(more)}$")).names
    assert not names & {"href", "style", "script", "img", "onclick", "class", "mathcolor"}
