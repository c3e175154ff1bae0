"""A real OpenAI-compatible server on loopback: `transformers serve` with the small model."""

import os
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import pytest


@dataclass(frozen=True)
class RealServer:
    url: str
    name: str

    def model(self, **options):
        """The MODEL spec. The server computes one reply at a time, so it is sent no more."""
        settings = {"base_url": self.url, "concurrency": 1, **options}
        return ",".join([f"openai:{self.name}", *(f"{k}={v}" for k, v in settings.items())])


@pytest.fixture(scope="session")
def real_server(small_model, tmp_path_factory):
    for package in ("torch", "transformers", "fastapi", "uvicorn", "openai"):
        if find_spec(package) is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the server needs {package}")
    from huggingface_hub import snapshot_download

    snapshot_download(small_model, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", small_model]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
    log = tmp_path_factory.mktemp("real_server") / "log.txt"
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | offline)
    try:
        deadline = time.monotonic() + 180
        while not _listening(port):
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"the server did not start:\n{log.read_text(encoding='utf-8')}")
            time.sleep(0.1)
        yield RealServer(f"http://127.0.0.1:{port}/v1", small_model)
    finally:
        process.kill()
        process.wait()


def _listening(port):
    with socket.socket() as attempt:
        return attempt.connect_ex(("127.0.0.1", port)) == 0
