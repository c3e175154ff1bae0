import os
from pathlib import Path

import pytest
from hypothesis import settings

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and test vectors beside the checkout. CI must have it."""
    if not SHARED.is_dir():
        if os.environ.get("CI"):
            pytest.fail(f"CI needs the public data and test vectors in {SHARED}")
        pytest.skip("needs the public data and test vectors in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def small_model():
    return "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(autouse=True)
def _private_folders(tmp_path, monkeypatch):
    """No test touches the user's store, data cache or settings."""
    monkeypatch.setenv("ZHEVAL_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("ZHEVAL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("ZHEVAL_LANG", "en")
    # A closed port on loopback, so that no test can download data by accident.
    monkeypatch.setenv("ZHEVAL_MIRROR", "http://127.0.0.1:9")
    monkeypatch.delenv("ZHEVAL_DATA", raising=False)
