"""Campaigns, and the workers that they share with robust DPI."""

import io
import json
import math
import multiprocessing
import re
import shlex
import shutil
import socket
import tempfile
import threading
import time
from contextlib import closing, redirect_stderr, redirect_stdout, suppress
from dataclasses import replace

import numpy as np
import pytest
import scipy.stats
from conftest import ROOT, SMALL, contents, make_rig, write_config

from robot_learning.cli.main import main
from robot_learning.control.rig import Rig
from robot_learning.methods.local_dpi import RobustDpi
from robot_learning.records.messages import Fault
from robot_learning.runs.run import Run
from robot_learning.runs.writer import RunWriter, lock_folder
from robot_learning.workflows.campaign.figures import Figures
from robot_learning.workflows.campaign.intervals import least_count, median_interval, share_interval
from robot_learning.workflows.campaign.plan import Case, Variant
from robot_learning.workflows.campaign.settings import as_typed, read_settings
from robot_learning.workflows.campaign.verdict import Rule, judge
from robot_learning.workflows.pool import base, cluster
from robot_learning.workflows.pool.local import LocalPool
from robot_learning.workflows.pool.worker import Failure
from robot_learning.workflows.train import train

pytestmark = pytest.mark.timeout(200)

MOVE = "time,shoulder,elbow\n0,0,0.5\n1,0.3,0.8\n2,0,0.5\n"
TINY = {"robot": SMALL["robot"] | {"rate_hz": 50}, "task": {"reference": "move.csv"}, "learning": {"episodes": 1}}
ROBUST = TINY | {"learning": {"method": "robust_dpi", "plants": 2, "batch": 2, "episodes": 7}}
LENIENT = ("--min-success", 0.1, "--max-filtered", 1)
FROZEN = ("--plants", 2, "--set", "sim.payload=0.1,0.3", *LENIENT)
GOOD = Figures(**dict.fromkeys(Figures.model_fields, 0) | {"passes": 3, "rms_error": 1e-3})
RAY_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Else Ray swaps 127.0.0.1 for the address that has a route out.
    "RAY_AUTH_MODE": "disabled",
    "RAY_enable_worker_prestart": "0",
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "300",
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder whose name a shell would split, with the tiny config and its run on plant 1."""
    folder = tmp_path_factory.mktemp("campaign") / "it's $here"
    folder.mkdir()
    (folder / "move.csv").write_text(MOVE)
    list(train(make_rig(folder, **TINY), folder / "run", 1))
    return folder


@pytest.fixture(scope="module")
def robust(tmp_path_factory):
    """Robust DPI's config, with its run as one process makes it."""
    folder = tmp_path_factory.mktemp("robust")
    (folder / "move.csv").write_text(MOVE)
    list(train(make_rig(folder, **ROBUST), folder / "run"))
    return folder


def campaign(*words):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main(["campaign", *map(str, words), "--json"])
    return status, json.loads(out.getvalue() or "null"), err.getvalue()


@pytest.fixture(scope="module")
def frozen(home):
    """The report of the run's campaign on this computer, which is stored beside the run."""
    status, report, _ = campaign(home / "run", *FROZEN, "--out", home / "local", "--workers", 1)
    assert status == 0
    return report


def once_jobs_are_out(monkeypatch, action):
    pending, wait = [action], base.wait

    def waiting(*arguments, **options):
        if pending:
            pending.pop()()
        return wait(*arguments, **options)

    monkeypatch.setattr(base, "wait", waiting)


def until(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_configs_campaign_outlives_a_worker_and_its_cases_replay(home, tmp_path, monkeypatch):
    words = home / "robot.yaml", "--out", tmp_path, "--plants", 1, "--seeds", 2, "--first-plant", 1, "--workers", 1
    once_jobs_are_out(monkeypatch, lambda: multiprocessing.active_children()[0].kill())
    status, report, said = campaign(*words, *LENIENT, "--set", "SIM.delay_steps=[1, 2]")
    assert (status, "A worker was lost" in said, "cannot pass" in said) == (1, True, True)
    assert not multiprocessing.active_children()
    own, other = sorted(report["cases"], key=lambda row: row["seed"])
    assert own["figures"]["rms_error"] != other["figures"]["rms_error"]
    assert campaign(*shlex.split(other["replay"])[2:])[:2] == (0, other)
    assert campaign(home / "run", "--replay", "1:0")[1]["figures"] == own["figures"]  # It is `train --seed 1`.


def test_a_runs_campaign_is_on_other_plants_and_is_judged_anew_without_running(home, frozen, capsys):
    assert {row["plant"] for row in frozen["cases"]} == {0, 2}
    assert len({row["figures"]["rms_error"] for row in frozen["cases"]}) == 4
    assert campaign(*shlex.split(frozen["cases"][0]["replay"])[2:])[1] == frozen["cases"][0]
    words = home / "run", *FROZEN, "--out", home / "local", "--max-error", 1e-9, "--worst", 1
    assert main(["campaign", *map(str, words)]) == 1
    out, said = capsys.readouterr()
    assert "Plant " not in said
    assert all(text in out for text in ("0/2", "4 of 4 cases failed", "3 more failed", "--max-error 1e-09", "FAIL"))


def test_a_campaign_resumes_after_a_cut_write_grows_and_keeps_to_its_own_folder(home, frozen, tmp_path):
    folder = shutil.copytree(home / "local", tmp_path / "copy")
    cut, _ = folder.glob("cases/*/0-0.json")
    cut.write_bytes(cut.read_bytes()[:40])
    (leftover := cut.with_name(".0-0.json.7.partial")).write_text("{")
    status, grown, said = campaign(home / "run", *FROZEN, "--out", folder, "--plants", 3, "--workers", 1)
    assert (status, sorted(re.findall(r"Plant (\d)", said)), leftover.exists()) == (0, ["0", "3", "3"], False)
    assert [row for row in grown["cases"] if row["plant"] < 3] == frozen["cases"]

    before = contents(folder)
    with lock_folder(folder, "campaign"):
        assert "another process" in campaign(home / "run", "--out", folder)[2]
    status, _, said = campaign(home / "robot.yaml", "--out", folder)
    assert (status, "another learned version" in said) == (2, True)
    (tmp_path / "move.csv").write_text(MOVE.replace("0.3", "0.2"))
    assert "another config" in campaign(write_config(tmp_path, **TINY), "--out", folder)[2]
    assert contents(folder) == before


def test_a_real_robots_run_and_an_old_one_are_tried_in_simulation(home, tmp_path):
    simulated = Run(home / "run")
    with closing(RunWriter(tmp_path, Rig(simulated.rig.setup, "real"))) as real:
        assert "nothing is learned" in campaign(tmp_path, "--replay", 0)[2]
        real.add_version(replace(simulated.version(), origin="real"))
        real.add_update(simulated.last_update())
    figures = [campaign(folder, "--replay", "4:1")[1]["figures"] for folder in (tmp_path, simulated.folder)]
    assert figures[0] == figures[1]
    assert 0 < figures[0]["rms_error"] < 0.05
    assert campaign(ROOT / "test/data/format_1", "--replay", 5)[1]["figures"]["version"] == 2


def test_a_robot_that_cannot_hold_its_load_fails_in_training(home):
    status, row, said = campaign(home / "robot.yaml", "--replay", 0, "--set", "sim.payload=300")
    assert (status, row["success"], row["figures"]["training_aborts"]) == (1, False, 1)
    assert "stopped early" in said


@pytest.mark.parametrize(
    ("subject", "words", "said"),
    [
        ("robot.yaml", "--set sim.paylod=1", "Did you mean `payload`?"),
        ("robot.yaml", "--set sim.payload=1,-2", "With sim.payload=-2"),
        ("robot.yaml", "--set sim.wind=1", "only for the kind helicopter"),
        ("robot.yaml", "--set sim.payload=[1", "give SECTION.KEY"),
        ("robot.yaml", "--set sim.payload=1,1.0", "the same as sim.payload=1"),
        ("robot.yaml", "--set sim.mass=1 --set sim.mass=2", "given twice"),
        ("robot.yaml", "--set limits.velocity=0.001", "With limits.velocity"),
        ("robot.yaml", "--plants 100001", "the limit is 100000"),
        ("robot.yaml", "--run-version 1", "is for a run folder"),
        ("robot.yaml", "--ray 127.0.0.1", "not an address"),
        ("run", "--set learning.episodes=2", "a run is frozen"),
        ("run", "--run-version 9", "has no versions/000009.npz"),
        (".", "", "not a run folder"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(home, tmp_path, subject, words, said):
    status, report, error = campaign(home / subject, "--out", tmp_path / "new", *words.split())
    assert (status, report, (tmp_path / "new").exists()) == (2, None, False)
    assert said in error


def test_an_address_without_a_cluster_and_a_folder_of_other_things_are_refused(home, tmp_path):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        words = home / "run", "--out", tmp_path, "--ray", f"127.0.0.1:{server.getsockname()[1]}"
        assert "no cluster answers" in campaign(*words)[2]
        server.listen()
        held = []

        def answer():
            held.append(server.accept()[0])
            held[0].sendall(b"HTTP/1.1 400 Bad Request")

        threading.Thread(target=answer, daemon=True).start()
        assert "is not Ray's head" in campaign(*words)[2]
        held[0].close()
    assert "is not a campaign" in campaign(home / "run", "--out", home)[2]


def test_a_setting_is_typed_so_that_it_reads_back():
    settings = read_settings(["sim.a=1e-3, 0.00001, [1, 2.5], 'a, b', '7'", "limits.b={x: [0, 1]},null,true"], False)
    assert len(settings) == 15
    assert all(read_settings(as_typed(setting), False) == [setting] for setting in settings)


def test_the_intervals_are_the_exact_ones():
    for successes, count in ((0, 5), (3, 10), (39, 40), (40, 40)):
        exact = scipy.stats.binomtest(successes, count).proportion_ci()
        assert share_interval(successes, count) == pytest.approx(tuple(exact))
    assert share_interval(35, 35)[0] < 0.9 < share_interval(36, 36)[0]
    assert least_count(0.9) == 36
    assert [median_interval(range(1, n + 1)) for n in (5, 6, 20)] == [(0, math.inf), (1, 6), (6, 15)]


def test_the_plant_is_the_sample_and_one_crash_or_broken_limit_fails_any_number_of_them():
    def judged(plants, seeds, odd=GOOD):
        cases = [Case(Variant({}, "", b""), plant, seed) for plant in range(plants) for seed in range(seeds)]
        report = judge(Rule(0.9, None, 0.01), cases, [*[GOOD] * (len(cases) - 1), odd], str)
        assert len(json.loads(json.dumps(report, allow_nan=False))["cases"]) == len(cases)
        return report["passed"], report["settings"][0]["successful_plants"], report["cases"][0]["faults"]

    assert (judged(36, 1), judged(4, 50)) == ((True, 36, []), (False, 4, []))
    assert judged(200, 2, Failure("x")) == (False, 199, ["crashed: x"])
    for changes, passed, fault in (
        ({"training_violations": 2}, False, "broke a limit in 2 steps"),
        ({"passes_beyond_limits": 1, "failed_passes": 1}, False, "broke a limit in 1 of 3"),
        ({"stopped_passes": 1, "failed_passes": 1}, True, "the guard stopped"),
        ({"failed_passes": 1}, True, "left the tube"),
        ({"filtered_share": 0.02}, True, "the guard changed 2.0%"),
        ({"rms_error": math.nan}, True, "its error"),
    ):
        stored = Figures.model_validate_json(GOOD.model_copy(update=changes).model_dump_json())
        verdict, plants, (said,) = judged(200, 2, stored)
        assert (verdict, plants, fault in said) == (passed, 199, True)


def test_a_job_that_raises_hangs_or_kills_its_workers_fails_alone():
    said = []
    with closing(LocalPool(2, said.append)) as pool:
        jobs = [("6 * 7",), ("1 / 0",), ("__import__('time').sleep(60)",), ("__import__('os')._exit(1)",)]
        results = dict(pool.run("builtins:eval", jobs, timeout=1))
    assert (results[0], len(said)) == (42, 2)
    for index, reason in enumerate(("ZeroDivisionError", "not done after 1 s", "died 3 times"), 1):
        assert reason in results[index].reason


def test_robust_dpi_gives_the_same_bytes_on_workers_even_if_a_step_is_undone_in_a_batch(robust, tmp_path, monkeypatch):
    class Unlucky(RobustDpi):
        def decide(self, episode):
            faults = np.full_like(episode.streams["fault"], Fault.ERROR_TOO_LARGE * (episode.number == 5))
            return super().decide(replace(episode, streams=episode.streams | {"fault": faults}))

    rig = Run(robust / "run").rig
    list(train(rig, tmp_path / "serial", learner_of=Unlucky))
    monkeypatch.setattr("robot_learning.workflows.train.run_episode", None)  # All are the workers'.
    with closing(LocalPool(2, print)) as pool:
        list(train(rig, tmp_path / "pool", learner_of=Unlucky, pool=pool))
    assert [int(episode.streams["version"][-1]) for episode in Run(tmp_path / "pool").episodes[3:]] == [0, 4, 0, 0]
    assert contents(tmp_path / "pool") == contents(tmp_path / "serial")


def test_only_robust_dpi_trains_on_workers(tmp_path, capsys):
    assert main(["train", str(write_config(tmp_path, **SMALL)), "--run", str(tmp_path / "run"), "--workers", "2"]) == 2
    assert "robust_dpi" in capsys.readouterr().err


@pytest.fixture
def two_nodes(monkeypatch):
    """The head's address, and a function that kills the other node in a job. Both die with this process."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # Short, for it holds sockets.
        for name, value in (RAY_ENVIRONMENT | {"RAY_TMPDIR": folder}).items():
            monkeypatch.setenv(name, value)
        from ray._private import ray_constants
        from ray._private.services import psutil
        from ray.cluster_utils import Cluster

        def children(node):
            started = [info.process for own in node.all_processes.values() for info in own]
            return [child for own in started for child in psutil.Process(own.pid).children(recursive=True)]

        def busy(node):
            with suppress(psutil.NoSuchProcess):
                return any(re.match("ray::.*task", " ".join(child.cmdline())) for child in children(node))

        def kill(node):
            for child in children(node):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            node.kill_all_processes(check_alive=False, wait=True)

        assert not ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported before its environment was set."
        # With the dashboard and the statistics both off, this server still asks the clouds' metadata addresses.
        monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        nodes = Cluster(enable_token_auth=False)
        options = {"node_ip_address": "127.0.0.1", "num_cpus": 1, "include_log_monitor": False, "no_monitor": True}
        try:
            nodes.add_node(include_dashboard=False, **options)
            other = nodes.add_node(**options)
            yield nodes.address, lambda: (until(lambda: busy(other)), kill(other))
        finally:
            for node in nodes.list_all_nodes():
                kill(node)


def test_ray_gives_the_same_results_though_a_node_and_the_files_are_lost(
    home, frozen, robust, two_nodes, tmp_path, monkeypatch
):
    (address, kill), run = two_nodes, home / "run"

    def lose():
        run.rename(tmp_path / "away")
        kill()

    once_jobs_are_out(monkeypatch, lose)
    status, report, said = campaign(run, *FROZEN, "--out", tmp_path / "ray", "--ray", address)
    (tmp_path / "away").rename(run)
    assert (status, report) == (0, frozen)
    assert "has 2 CPUs" in said
    assert "A worker was lost" in said
    assert contents(tmp_path / "ray") == contents(home / "local")

    monkeypatch.setattr("robot_learning.workflows.train.run_episode", None)
    assert main(["train", str(robust / "robot.yaml"), "--run", str(tmp_path / "robust"), "--ray", address]) == 0
    assert contents(tmp_path / "robust") == contents(robust / "run")

    monkeypatch.setattr(cluster, "release", lambda: "0.0.1")
    status, _, said = campaign(home / "run", "--out", tmp_path / "old", "--ray", address, "--workers", 1)
    assert (status, "this one has 0.0.1. Install the same on every node" in said) == (2, True)
