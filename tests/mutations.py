"""Small damage to good input, for property tests. `random` is from `st.randoms()`."""

_ODD = [None, True, 0, -1, 2**40, 0.5, "", "A", "{", "{label}", "a,x=1,x=2", [], [""], [9], {}]
_MARKS = [*"{}[]\"'\\,:=#$~.\n\t\0 0a文", "//", '"""', "\\u0000", "${", "+=", "null"]


def changed_json(value, random):
    """A copy with one value, at any depth, left out or replaced."""
    if not isinstance(value, dict | list) or not value or random.random() < 0.1:
        return random.choice(_ODD)
    copy = value.copy()
    key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if random.random() < 0.1:
        del copy[key]
    else:
        copy[key] = changed_json(value[key], random)
    return copy


def changed_text(text, random):
    """The text with marks put in, or in place of others, at up to three places."""
    for _ in range(random.randint(1, 3)):
        at = random.randint(0, len(text))
        text = text[:at] + random.choice(["", *_MARKS]) + text[at + random.randint(0, 3) :]
    return text
