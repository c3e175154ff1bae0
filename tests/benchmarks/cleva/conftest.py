import json

import pytest
from scripted_server import ScriptedServer, question

PLAIN = {"input": "{text}\n", "answer_context": "答案："}


@pytest.fixture
def fixtures(shared):
    """The model-written fixtures in CLEVA's format."""
    return shared / "data" / "cleva"


@pytest.fixture
def vectors(shared):
    def read(name):
        text = (shared / "protocols" / "vectors" / f"cleva-{name}.jsonl").read_text("utf-8")
        return [json.loads(line) for line in text.split("\n") if line]

    return read


@pytest.fixture
def data(tmp_path, monkeypatch):
    """`data("task/subtask", rows)` writes one folder of model-written data, which commands use."""
    root = tmp_path / "data"
    monkeypatch.setenv("ZHEVAL_DATA", str(root))

    def write(path, test, templates=(PLAIN,), train=None, **settings):
        folder = root / "v1" / path
        folder.mkdir(parents=True, exist_ok=True)
        files = {"prompts.json": [templates], "infer_params.json": [settings], "test.jsonl": test}
        for name, values in (files | ({"train.jsonl": train} if train else {})).items():
            lines = (json.dumps(value, ensure_ascii=False) + "\n" for value in values)
            (folder / name).write_text("".join(lines), encoding="utf-8")
        return folder

    return write


@pytest.fixture
def replay(jsonl):
    """`replay(replies)` is a model with a reply, or a list of them, for each of items 0, 1, ..."""

    def model(replies, name="replies.jsonl"):
        named = replies.items() if isinstance(replies, dict) else enumerate(replies)
        rows = [{"item": str(n), "reply" if isinstance(r, str) else "replies": r} for n, r in named]
        return f"replay:{jsonl(rows, name)}"

    return model


@pytest.fixture
def serve():
    """`serve(answer)` starts an API that gives `answer(prompt)`."""
    with ScriptedServer(None) as server:

        def start(answer):
            server.script = lambda body: answer(question(body))
            return server

        yield start
