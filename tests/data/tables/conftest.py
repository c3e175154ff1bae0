import pytest

from zheval.core.errors import InputError
from zheval.data.tables import read_table


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes to a file, exactly, and returns its path."""

    def save(content, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.fixture(scope="session")
def cells():
    """Reads a table as tuples of the named cells."""

    def cells(path, names=("question", "answer"), **options):
        return [tuple(row[name] for name in names) for row in read_table(path, names, **options)]

    return cells


@pytest.fixture(scope="session")
def refusal(cells):
    """The error for a table that must be refused. Each one names its file and a remedy."""

    def refusal(path, *names):
        with pytest.raises(InputError) as caught:
            cells(path, *names)
        assert caught.value.place.file.startswith(str(path))
        assert caught.value.remedy
        return caught.value

    return refusal
