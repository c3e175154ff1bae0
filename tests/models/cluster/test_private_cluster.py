"""The cluster that `--workers` starts: what it touches, and what it leaves."""

import contextlib
import ipaddress
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

ISOLATED = (
    "unshare",
    "--net",
    "--map-root-user",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
)


def command(model):
    spec = f"hf:{model},device=cpu"
    return [sys.executable, "-m", "zheval", "run", "sample", "--model", spec, "--workers", "2"]


def can_trace():
    tools = all(shutil.which(tool) for tool in ("unshare", "ip", "strace"))
    trial = [*ISOLATED, "strace", "true"]
    return tools and subprocess.run(trial, capture_output=True).returncode == 0


def is_loopback(text):
    return ipaddress.ip_address(text.removeprefix("::ffff:")).is_loopback


def test_it_touches_loopback_only_prints_nothing_and_keeps_the_users_home(model, tmp_path):
    if not can_trace():
        pytest.skip("needs strace, ip, and the right to make a network namespace")
    trace, home = tmp_path / "trace", tmp_path / "home"
    home.mkdir()
    # transformers copies a model's own code into the cache in the user's home folder.
    folder = shutil.copytree(model, tmp_path / "model")
    (folder / "own.py").write_text(
        "import transformers\n"
        "print('from a worker')\n"
        "class Own(transformers.Qwen3ForCausalLM): pass\n",
        encoding="utf-8",
    )
    config = json.loads((folder / "config.json").read_bytes())
    config["auto_map"] = {"AutoModelForCausalLM": "own.Own"}
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
    strace = ("strace", "-f", "--seccomp-bpf", "-e", "trace=bind,connect,sendto", "-o", trace)
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "XDG_"))}

    ended = subprocess.run(
        [*ISOLATED, *strace, *command("./model,trust_remote_code=true"), "--json"],
        env=kept | {"HOME": str(home)},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )

    assert ended.returncode == 0, ended.stderr
    assert json.loads(ended.stdout)["runs"][0]["complete"]
    named = r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"'
    addresses = set(re.findall(named, trace.read_text(encoding="utf-8")))
    assert addresses
    assert [address for address in addresses if not is_loopback(address)] == []
    assert list(home.glob(".cache/huggingface/modules/**/own.py"))
    assert not (home / ".ray").exists()


def actors_of(process):
    found = []
    for child in process.children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            found += [child] * " ".join(child.cmdline()).startswith("ray::Worker")
    return found


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_process_or_folder_outlives_the_command(model, sent, status):
    with psutil.Popen(command(model), stdout=subprocess.DEVNULL, process_group=0) as zheval:
        try:
            wait_until(lambda: len(actors_of(zheval)) == 2)
            started = zheval.children(recursive=True)
            folder = Path(zheval.children()[0].cwd())
        finally:
            os.killpg(zheval.pid, sent)  # As a terminal or a scheduler does.
        assert zheval.wait() == status
    wait_until(lambda: not any(map(is_alive, started)))
    assert folder.name.startswith("zheval-")
    assert not folder.exists()
