import pytest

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


def test_partial_credit_is_by_characters_and_against_the_best_reference():
    scores = short_answer_scores("北京市", ["上海", "北京"])
    assert (scores["char_f1"], scores["contains"]) == (0.8, 1)
    assert short_answer_scores("120", ["12"])["contains"] == 0
