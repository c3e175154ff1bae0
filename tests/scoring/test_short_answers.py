import pytest
from hypothesis import given
from hypothesis import strategies as st

from zheval.scoring.short_answers import short_answer_scores


@pytest.mark.parametrize(
    ("reply", "reference"),
    [
        ("北京。", "北京"),
        ("答案是：**北京**", "北京"),
        ("Ｈ２Ｏ", "h2o"),
        ("一共 1,200 米。", "1200"),
        ("３＋４＝７", "7"),
        ("0.5", "1/2"),
        ("50%", "0.5"),
        ("答案是 12，因为 3×4。", "12"),
        ("十二", "12"),
        ("一百零五", "105"),
        ("三万两千", "32000"),
        ("1.5万", "15000"),
        ("（）", "()"),
        ("x = .5", "0.5"),
        ("1，2", "1、2"),
        ("1,000元", "1000元"),
        ("面积是25cm²。", "25"),
        ("10²", "10^2"),
        (r"\boxed{\frac{1}{2}}", "0.5"),
        ("百分之50", "50%"),
        ("四分之三", "0.75"),
        ("负五", "-5"),
        ("答案是–3", "-3"),
        ("是7，不是5。", "7"),
        ("**x - y**", "x-y"),
        ("X ray", "x-ray"),
    ],
)
def test_the_same_answer_in_other_words_is_right(reply, reference):
    assert short_answer_scores(reply, [reference])["accuracy"] == 1


@pytest.mark.parametrize(
    ("reply", "reference"),
    [("-5", "5"), ("3.14", "314"), ("不是北京", "北京"), ("", "北京"), ("[]", "()"), ("C", "C#")],
)
def test_another_answer_is_wrong(reply, reference):
    assert short_answer_scores(reply, [reference])["accuracy"] == 0


@pytest.mark.parametrize(
    ("reply", "reference"),
    [
        *[("2^3", "23"), ("2^3", "3"), ("2×3", "23"), ("1,2", "12"), ("√2", "2"), (".5", "5")],
        *[("25 m²", "2"), (r"\frac{1}{2}", "2"), ("10²", "102"), ("–3", "3"), ("答案不是5", "5")],
        *[("xy", "x-y"), ("x", "-x"), ("[1,2]", "(1,2)"), ("5 - 3", "53")],
    ],
)
def test_a_sign_beside_a_number_is_part_of_the_answer(reply, reference):
    assert short_answer_scores(reply, [reference])["accuracy"] == 0


_TEXTS = st.text("0123.,/%-^√万十一零答案是: \n北分之百²x", min_size=1).filter(str.strip)


@given(_TEXTS, _TEXTS)
def test_any_reply_matches_itself_and_scores_from_0_to_1(reply, reference):
    assert short_answer_scores(reply, [reference, reply])["accuracy"] == 1
    assert all(0 <= score <= 1 for score in short_answer_scores(reply, [reference]).values())


def test_partial_credit_is_by_characters_and_against_the_best_reference():
    scores = short_answer_scores("北京市", ["上海", "北京"])
    assert (scores["char_f1"], scores["contains"]) == (0.8, 1)
    assert short_answer_scores("120", ["12"])["contains"] == 0
