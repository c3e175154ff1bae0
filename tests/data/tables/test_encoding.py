import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from zheval.core.errors import InputError
from zheval.data.tables import encoding, read_text

TEXT = "question,answer\r\n江苏的省会是哪座城市？,南京\r\n面积为4 m²的𠮷字,上\r\n"
TRADITIONAL = "question,answer\n臺灣最高的山是哪一座？,玉山\n這個問題的答案是什麼？,不知道\n"


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("codec", ["utf-8", "gb18030", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", [TEXT, TRADITIONAL])
def test_text_is_the_same_in_every_encoding(save, text, codec, mark):
    assert read_text(save(mark + text, encoding=codec)) == text


def test_gbk_is_noticed_however_late_the_chinese_starts(save):
    text = "plain,ascii\n" * 100_000 + "江苏的省会,南京\n"
    assert read_text(save(text, encoding="gbk")) == text


@given(st.data())
def test_damaged_utf8_never_passes_as_gbk(tmp_path_factory, data):
    whole = TEXT.encode()
    at = data.draw(st.sampled_from([i for i, byte in enumerate(whole) if byte > 127]))
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(whole[:at] + whole[at + 1 :])
    with pytest.raises(InputError, match="is not UTF-8 text") as caught:
        read_text(path)
    assert caught.value.place.row == 1 + whole.count(b"\n", 0, at)


def test_damage_is_placed_exactly_across_the_reader_s_chunks(save, monkeypatch):
    monkeypatch.setattr(encoding, "_CHUNK", 7)
    with pytest.raises(InputError, match=rf"row 4: byte {len(TEXT.encode()) + 1} \(0xff\)"):
        read_text(save(TEXT.encode() + b"\xff"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("question,answer\n江苏,南京".encode()[:-1], "is not UTF-8 text"),
        ("question,answer\n江苏,南京".encode("gbk")[:-1], "is not GB18030 text"),
        (TEXT.encode("utf-16")[:-1], "is not UTF-16-LE text"),
        (TEXT.encode("utf-16-le") + b"\x00\xd8a\x00", "is not UTF-16-LE text"),
        (TEXT.encode() + bytes(512), "(0x00) is not UTF-8 text"),
        (TEXT.encode("gb18030") * 9 + "长城在哪里,北京\n".encode(), "mixes encodings"),
        (TEXT.encode("gb18030") * 9 + "1×2=?,两个\n".encode(), "mixes encodings"),
        (TEXT.encode() * 9 + "长城在哪里,北京\n".encode("gbk"), "is not UTF-8 text"),
        (TRADITIONAL.encode("big5"), "not UTF-8, GBK or UTF-16"),
        ("question,answer\ncafés,crèmes\n".encode("latin-1"), "not UTF-8, GBK or UTF-16"),
        (b"", "empty"),
        (b"\xef\xbb\xbf \r\n", "empty"),
        (b"\n<!DOCTYPE html><html><body>404</body></html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\n", "Git LFS pointer"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(99), "old Office file"),
        (gzip.compress(TEXT.encode(), mtime=0), "gzip archive"),
        (b"```csv\nquestion,answer\n1,2\n```\n", "code fence"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_sound_text_is_refused_for_what_it_is(save, refusal, content, cause):
    assert cause in refusal(save(content)).cause


def test_a_path_that_is_no_file_is_refused(tmp_path, refusal):
    assert "no such file" in refusal(tmp_path / "absent.csv").cause
    assert "folder" in refusal(tmp_path).cause
