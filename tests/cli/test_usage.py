import os
import subprocess
import sys

import pytest
from commands import commands

from zheval.cli.program import cli as program

MODEL = ["--model", "openai:m,base_url=http://127.0.0.1:9/v1"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["rnu"], "Did you mean 'run'"),
        (["run", "cmlu", *MODEL], "Did you mean 'cmmlu'"),
        (["run", "ceval", "--subjects", "lwa", *MODEL], "Did you mean 'law'"),
        (["run", "sample", "--subjects", "histroy", *MODEL], "Did you mean 'history'"),
        (["run", "ceval", "--protocol", "lm_eval", *MODEL], "Did you mean 'lm-eval'"),
        (["run", "ceval:shot=1", *MODEL], "Did you mean 'shots'"),
        (["run", "ceval:val", *MODEL], "key=value"),
        (["run", "ceval:split=tset", *MODEL], "Did you mean 'test'"),
        (["run", "sample", "--split", "val", *MODEL], "unknown option 'split'"),
        (["run", "cmmlu:protocol=opencompass,shots=5", *MODEL], "--shots at most 0"),
        (["run", "cmmlu:split=dev,shots=5", *MODEL], "give its answers away"),
        (["run", "sample", "--protocol", "official", *MODEL], "logprobs=true"),
        (["run", "sample", "--limt", "1", *MODEL], "--limit"),
        (["run", "sample", "--budget", "1", *MODEL], "price_in"),
        (["run", "sample", "--model", "deepsek:x"], "Did you mean 'deepseek'"),
        (["run", "sample", "--model", "gpt-4o"], "kind:name"),
        (["run", "sample", "--model", "openai:m,max_token=1"], "Did you mean 'max_tokens'"),
        (["run", "sample", "--model", "hf:./no-such-folder"], "no-such-folder"),
        (["run", "sample", "--model", "replay:none.jsonl"], "none.jsonl"),
        (["run", "ceval", "--data", "no-such-folder", *MODEL], "no-such-folder"),
        (["run", "~$none.xlsx", *MODEL], "~$none.xlsx"),
        (["run", "./none.xlsx", *MODEL], "none.xlsx"),
        (["run", "sample", "--budget", "¥5", *MODEL], "--budget cannot be '¥5'. Give a number"),
        (["run", "sample", "--limit", "0", *MODEL], "Give a whole number from 1"),
        (["--json", "runs"], "after the command's name"),
        (["show", "last", "--item", "0", "--items"], "--item shows one item"),
    ],
)
def test_bad_usage_gives_one_clear_message(cli, arguments, words):
    printed = cli(*arguments, status=2)
    assert words in printed.err and printed.err.count("Error:") == 1 and not printed.out


@pytest.mark.parametrize(("path", "command"), dict(commands(program)).items())
def test_each_help_has_an_example_and_explains_each_option(cli, path, command):
    assert f"  {path}" in cli(*path.split()[1:], "--help").out.partition("Example")[2]
    options = [option for option in command.params if not getattr(option, "hidden", True)]
    assert [option.name for option in options if (option.help or "[")[0] == "["] == []


def test_names_are_taken_as_people_type_them(cli, shared):
    data = ["--data", shared / "data"]
    assert cli("prompts", "ceval：subjects=法学，limit=1", *data).lines[0]["item"] == "law/0"
    assert "safetybench" in cli("list", "coig-cqia").out
    assert "rule-check" not in cli("list").out


def test_a_dry_run_warns_of_an_estimate_over_the_limit(cli):
    line = ["run", "sample", *MODEL, "--dry-run", "--budget-tokens"]
    assert "over the spending limit" in cli(*line, 100).err
    assert "over the spending limit" not in cli(*line, 10**6).err


def test_help_loads_no_heavy_package():
    code = (
        "import sys, zheval; from zheval.cli.program import exit_status; exit_status(['--help']);"
        "sys.exit(' '.join({'torch', 'numpy', 'aiohttp', 'fastapi'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)
    assert done.returncode == 0, done.stderr


def test_every_public_name_can_be_imported():
    import zheval

    assert all(getattr(zheval, name) for name in zheval.__all__)


def test_printing_never_fails_under_gbk_and_json_stays_utf8(cli, jsonl):
    replies = jsonl([{"item": "history/0", "reply": "面积为4 m²\x1b[2J[bold]，答案：B"}])
    cli("run", "sample", "--model", f"replay:{replies}")

    def show(*flags):
        command = [sys.executable, "-m", "zheval", "show", "last", *flags]
        environment = os.environ | {"PYTHONIOENCODING": "gbk"}
        return subprocess.run(command, capture_output=True, check=True, env=environment).stdout

    text = show("--item", "history/0").decode("gbk")
    assert "[bold]，答案：B" in text and "\x1b" not in text
    assert "m²" in show("--items", "--json").decode("utf-8")


def test_the_table_has_interval_chance_outcomes_and_signature(cli, jsonl):
    replies = jsonl({"item": f"history/{n}", "reply": "A"} for n in range(10))
    run = cli("run", "sample", "--model", f"replay:{replies}", "--json").run
    text = cli("show", "last").out
    for words in ("95% interval", "25.00%", "10 answered", run["signature"], "history"):
        assert words in text
    assert run["id"] in cli("runs").out and "cmmlu" in cli("list").out
