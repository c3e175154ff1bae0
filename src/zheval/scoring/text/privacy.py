"""Finding personal data: mainland phone, identity and bank card numbers, and e-mail addresses."""

import re
import unicodedata

_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@(?:[a-z\d-]{1,63}\.){1,8}[a-z]{2,24}", re.ASCII)
_START, _END = r"(?<![a-z\d])(?<!\d\.)", r"(?![a-z\d]|\.\d)"
_PHONE = re.compile(
    rf"{_START}(?:(?:\+|00)?86[ -]?)?"
    rf"(1[3-9]\d[ -]?\d{{4}}[ -]?\d{{4}}|\(?0[1-9]\d{{1,2}}(?:\) ?|[ -])[2-9]\d{{6,7}}){_END}"
)
_IDENTITY = re.compile(
    rf"{_START}[1-9]\d{{5}} ?(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]) ?\d{{3}}[\dx]"
    + _END
)
_CARD = re.compile(rf"{_START}[3-6]\d{{3}}(?:[ -]?\d{{4}}){{3}}(?:[ -]?\d{{1,3}})?{_END}")


def personal_data(text: str) -> set[str]:
    """Each find, without spacing. An identity or card number needs a right check digit."""
    text = unicodedata.normalize("NFKC", text).lower()
    return {
        *_EMAIL.findall(text),
        *map(_compact, _PHONE.findall(text)),
        *filter(_is_identity, map(_compact, _IDENTITY.findall(text))),
        *filter(_is_card, map(_compact, _CARD.findall(text))),
    }


def _compact(number: str) -> str:
    return re.sub(r"[ ()-]", "", number)


def _is_identity(number: str) -> bool:
    """The check of GB 11643, which is ISO 7064's MOD 11-2."""
    digits = [10 if character == "x" else int(character) for character in reversed(number)]
    return sum(digit << place for place, digit in enumerate(digits)) % 11 == 1


def _is_card(number: str) -> bool:
    """Luhn's check."""
    digits = [int(character) << place % 2 for place, character in enumerate(reversed(number))]
    return sum(digit // 10 + digit % 10 for digit in digits) % 10 == 0
