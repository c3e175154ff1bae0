"""Workers on a real Ray cluster, joined by its address."""

import pytest


def items(cli, run, *store):
    return cli("show", run["id"], "--items", "--json", *store).lines


def assert_same(found, expected):
    assert len(found) == len(expected) > 0
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours["item"], ours["reply"]) == (theirs["item"], theirs["reply"])
        assert ours["loglikelihoods"] == pytest.approx(theirs["loglikelihoods"], abs=1e-4)


def test_two_workers_give_one_workers_runs(cli, cluster, model, tmp_path):
    written = "sample:protocol=official-chat,shots=0"
    spec = f"hf:{model},device=cpu,threads=1,max_tokens=6"
    command = ("run", "sample", written, "--model", spec, "--json")
    apart = ("--store", tmp_path / "alone")

    together = cli(*command, *cluster).json["runs"]
    alone = cli(*command, *apart).json["runs"]

    for ours, theirs in zip(together, alone, strict=True):
        for field in ("id", "signature", "model_settings", "outcomes", "warnings"):
            assert ours[field] == theirs[field]
        assert_same(items(cli, ours), items(cli, theirs, *apart))
    assert any(item["reply"] for item in items(cli, together[1]))
    assert any("template" in warning for warning in together[1]["warnings"])


def test_a_worker_killed_in_mid_run_loses_nothing(cli, cluster, fault, model, tmp_path):
    fault("OneIsKilled")
    command = ("run", "sample", "--model", f"hf:{model},device=cpu,threads=1", "--json")
    apart = ("--store", tmp_path / "alone")

    printed = cli(*command, *cluster)

    assert printed.err.count("A worker was lost") == 1
    assert printed.run["complete"]
    assert_same(items(cli, printed.run), items(cli, cli(*command, *apart).run, *apart))


def test_losing_every_worker_stops_the_run_and_one_process_can_resume_it(
    cli, cluster, fault, model
):
    fault("AllAreKilled")
    command = ("run", "sample", "--model", f"hf:{model},device=cpu", "--json")

    stopped = cli(*command, *cluster, status=3)

    assert "every worker was lost" in stopped.err
    kept = items(cli, stopped.run)
    assert len(kept) == 10
    resumed = cli(*command).run
    assert (resumed["id"], resumed["complete"]) == (stopped.run["id"], True)
    assert all(item in items(cli, resumed) for item in kept)


def test_a_workers_input_error_reaches_the_user_whole(cli, cluster, fault, model):
    fault("NeedsAnExtra")
    printed = cli("run", "sample", "--model", f"hf:{model},device=cpu", *cluster, status=2)
    assert "'a_missing_package', which is not installed. In zheval's checkout" in printed.err
