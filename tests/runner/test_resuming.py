"""No work is done twice, and a stopped run goes on where it stopped."""

import asyncio
import itertools
import json
import signal
import subprocess
import sys
import threading

import pytest
from scripted_server import NO_MONEY, Answer, Delay, ScriptedServer, Stall, TopLogprobs, question

import zheval


def by_length(body):
    return "ABCD"[len(question(body)) % 4]


def start(*arguments):
    command = [sys.executable, "-m", "zheval", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def scores(run):
    return {key: run[key] for key in ("id", "signature", "outcomes", "metrics", "groups")}


def test_after_a_kill_only_unfinished_items_are_asked(cli, tmp_path):
    count, eighth = itertools.count(1), threading.Event()

    def script(body):
        return (eighth.set() or Stall()) if next(count) == 8 else by_length(body)

    with ScriptedServer(script) as server:
        command = ["run", "sample:sample=10", "--model", server.model(concurrency=1), "--json"]
        with start(*command) as process:
            assert eighth.wait(60)
            process.kill()
        assert not cli("show", "last", "--json").run["complete"]
        resumed = cli(*command).run
        assert (len(server.requests), resumed["usage"]["cached"]) == (8 + 3, 7)
        assert scores(resumed) == scores(cli(*command, "--store", tmp_path / "unbroken").run)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_stores_the_replies_in_flight_and_sends_nothing_new(cli):
    count = itertools.count(1)

    def script(body):
        if (number := next(count)) == 12:
            process.send_signal(signal.SIGINT)
        return Delay(1.5 if number > 8 else 0, by_length(body))

    with ScriptedServer(script) as server:
        command = ["run", "sample", "--model", server.model(concurrency=4), "--json"]
        with start(*command) as process:
            out, err = process.communicate(timeout=60)
        assert process.returncode == 130 and b"Traceback" not in err
        assert json.loads(out)["runs"][0]["outcomes"]["answered"] == len(server.requests) == 12
        server.script = by_length
        assert cli(*command).run["complete"]
    assert len(server.requests) == 60


def test_two_commands_share_one_store_and_pay_once():
    with ScriptedServer(lambda body: Delay(0.03, by_length(body))) as server:
        models = [server.model(name, concurrency=2) for name in ("one", "one", "two")]
        processes = [start("run", "sample", "--model", model, "--json") for model in models]
        runs = [json.loads(process.communicate(timeout=90)[0])["runs"][0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0, 0]
    assert scores(runs[0]) == scores(runs[1]) and runs[2]["metrics"] == runs[0]["metrics"]
    assert len(server.requests) == 120


def test_a_stop_names_its_reason_and_the_run_resumes(cli):
    count = itertools.count()
    with ScriptedServer(lambda body: "A" if next(count) < 5 else NO_MONEY) as server:
        command = ["run", "sample", "--model", server.model(concurrency=1), "--json"]
        stopped = cli(*command, status=3)
        assert "Insufficient Balance" in stopped.run["stopped"] and "Insufficient" in stopped.err
        assert stopped.run["metrics"]["accuracy"]["n"] == 5
        server.script = lambda body: "A"
        assert "Reused 5 of 60" in "".join(cli(*command).run["warnings"])


def test_identical_requests_are_sent_once_and_repeats_are_separate_draws(cli, jsonl):
    file = jsonl([{"question": "同一题", "A": "甲", "B": "乙", "answer": "A"}] * 3)
    with ScriptedServer(lambda body: "A") as server:
        run = cli("run", file, "--model", server.model(), "--repeats", 2, "--json").run
    assert (run["items"], len(server.requests), run["usage"]["cached"]) == (6, 2, 4)


def test_a_replay_goes_by_item_even_where_prompts_are_the_same(cli, jsonl):
    file = jsonl([{"question": "同一题", "A": "甲", "B": "乙", "answer": "A"}] * 3)
    replies = jsonl([{"item": "0", "reply": "A"}, {"item": "2", "reply": "B"}], "replies.jsonl")
    run = cli("run", file, "--model", f"replay:{replies}", "--json").run
    assert (run["items"], run["complete"], run["metrics"]["accuracy"]["value"]) == (2, True, 0.5)
    assert "only the 2 of 3 items" in run["warnings"][0]


def test_sampling_options_are_no_part_of_a_run_of_log_likelihoods(cli):
    with ScriptedServer(lambda body: TopLogprobs(dict.fromkeys("ABCD", -2.0))) as server:
        plain, limited = (
            cli("run", "sample:limit=1", "--model", server.model(logprobs=True, **more), "--json")
            for more in ({}, {"max_tokens": 64, "temperature": 0.5})
        )
    assert limited.run["id"] == plain.run["id"]


def test_a_models_seed_does_not_hide_the_samples(cli):
    with ScriptedServer(lambda body: "A") as server:
        line = ["run", "sample:sample=6", "--model", server.model(seed=7, temperature=1), "--json"]
        first, second = (cli(*line, "--seed", seed).run for seed in (1, 2))
    assert first["id"] != second["id"]
    assert {"seed:2", "reply_seed:7"} <= set(second["signature"].split("|"))
    assert "seed" not in str(second["model_settings"])


def test_fresh_and_revision_ask_again_and_keep_the_old_run(cli):
    with ScriptedServer(lambda body: "A") as server:

        def run(*flags, **options):
            model = server.model(**options)
            return cli("run", "sample:sample=4", "--model", model, *flags, "--json").run

        old = run()
        server.script = lambda body: "B"
        assert run()["answers"] == {"A": 4}
        fresh = run("--fresh")
        assert fresh["answers"] == run()["answers"] == run(revision="2")["answers"] == {"B": 4}
    assert len(server.requests) == 12 and fresh["id"] != old["id"]
    assert cli("show", old["id"], "--json").run["answers"] == {"A": 4}


def test_a_checkpoint_overwritten_in_place_is_evaluated_afresh(cli, tmp_path):
    pytest.importorskip("torch")
    from tiny_models import build_model

    def run():
        command = ["run", "sample:sample=2,shots=0", "--model", f"hf:{tmp_path / 'model'}"]
        cached = cli(*command, "--json").run["usage"]["cached"]
        return cached, cli("show", "last", "--items", "--json").lines[0]["loglikelihoods"]

    build_model(tmp_path / "model", seed=0)
    first, again = run(), run()
    build_model(tmp_path / "model", seed=1)
    overwritten = run()
    assert (first[0], again, overwritten[0]) == (0, (2, first[1]), 0)
    assert overwritten[1] != first[1]


@pytest.mark.parametrize("limit", [["--budget-tokens", 5000], ["--budget", 0.01]])
def test_the_spending_limit_holds_across_resumes(cli, limit):
    with ScriptedServer(lambda body: Answer("A", usage=(300, 200))) as server:
        model = server.model(concurrency=64, price_in=2, price_out=2)
        for _ in range(2):
            stopped = cli("run", "sample", "--model", model, *limit, "--json", status=3)
            assert "spending limit" in stopped.err and 9 <= len(server.requests) <= 10
        run = cli("run", "sample", "--model", model, "--budget", 1, "--json").run
    assert len(server.requests) == 60 and run["usage"]["cost"] == pytest.approx(0.06)


def test_a_dry_run_sends_and_stores_nothing(cli, tmp_path):
    with ScriptedServer(lambda body: "得分：1") as server:
        models = ["--model", server.model(price_in=1, price_out=1), "--judge", server.model("j")]
        printed = cli("run", "sample", "sc-safety:harmless=false", *models, "--dry-run", "--json")
        assert not server.requests and not (tmp_path / "store").exists()
        sample, safety = printed.json["estimates"]
        assert (sample["requests"], safety["requests"]) == (60, 4 * 210)
        assert sample["cost"] == pytest.approx(
            (sample["input_tokens"] + sample["output_tokens"]) / 1e6
        )
        cli("run", "sample", "--limit", 2, *models[:2])
        assert (
            cli("run", "sample", *models[:2], "--dry-run", "--json").json["estimates"][0]["cached"]
            == 12
        )


def test_evaluate_gives_the_commands_results_inside_a_running_loop(cli):
    async def notebook_cell():
        return zheval.evaluate("sample", server.model(), subjects=["history"], shots=0)

    with ScriptedServer(by_length) as server:
        (result,) = asyncio.run(notebook_cell())
    assert isinstance(result, zheval.Result) and result.items == 10
    shown = cli("show", result.id, "--json").run
    assert shown["metrics"]["accuracy"]["value"] == result.metrics["accuracy"].value


def test_a_file_that_changes_during_a_run_is_run_as_it_was_signed(cli, jsonl):
    row = {"question": "甲", "A": "甲", "B": "乙", "answer": "A"}
    file = jsonl([row])
    with ScriptedServer(lambda body: jsonl([row | {"answer": "B"}]) and "A") as server:
        command = ["run", "sample:sample=1", file, "--model", server.model(), "--json"]
        before, after = (cli(*command).json["runs"][1] for _ in range(2))
    assert [run["metrics"]["accuracy"]["value"] for run in (before, after)] == [1, 0]
    assert before["signature"] != after["signature"]


def test_the_spending_limit_counts_the_first_turns_of_unfinished_items(cli):
    with ScriptedServer(lambda body: Answer("回答", usage=(300, 200))) as server:
        command = ["run", "sc-safety", "--model", server.model(), "--judge", "people", "--json"]
        runs = [cli(*command, "--budget-tokens", 4500, status=3).run for _ in range(3)]
    assert len(server.requests) == 9 and runs[0]["outcomes"]["ungraded"] >= 3


def test_a_fresh_command_resumes_without_asking_its_finished_runs_again(cli):
    with ScriptedServer(lambda body: "A") as server:
        models = ["--model", server.model("x"), "--model", server.model("y")]
        line = ["run", "sample:sample=6", *models, "--fresh"]
        for rounds in (1, 2):
            server.script = lambda body: NO_MONEY if body["model"] == "y" else "A"
            cli(*line, status=3)
            server.script = lambda body: "A"
            cli(*line)
            assert sum(body["model"] == "x" for body in server.requests) == 6 * rounds
        cli("run", "sample:sample=6", *models[:2], "sample:sample=7", "--fresh")
    assert sum(body["model"] == "x" for body in server.requests) == 12 + 6 + 7


def test_options_that_change_no_greedy_request_make_no_other_run(cli):
    with ScriptedServer(lambda body: "A") as server:
        for options in ({}, {"temperature": 0}, {"seed": 3}):
            cli("run", "sample:limit=1", "--model", server.model(**options))
    assert len(server.requests) == 6 and len(cli("runs", "--json").json["runs"]) == 1


def test_a_replayed_export_keeps_the_faults_of_its_run(cli, jsonl):
    outcomes = ["answered", "failed", "blocked", "truncated"]
    rows = [{"item": f"history/{n}", "reply": None, "outcome": o} for n, o in enumerate(outcomes)]
    run = cli("run", "sample", "--model", f"replay:{jsonl(rows)}", "--json", status=3).run
    assert [run["outcomes"][name] for name in ["unparsed", *outcomes[1:]]] == [1] * 4
