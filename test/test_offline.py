"""Judging and improving policies from logs."""

import json
import runpy
import shutil
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import yaml
from conftest import ROOT, contents
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv

from robot_learning.cli.main import main
from robot_learning.config.constraints import ConstraintsSection
from robot_learning.control.measures import reported
from robot_learning.control.program import Program
from robot_learning.control.road import AHEAD, BENDS, HEADING, OFFSET
from robot_learning.control.teachers import FunctionTeacher
from robot_learning.learning.assessment import Assessment, Interval, objection
from robot_learning.learning.fqe import fitted_value, quadratic
from robot_learning.learning.tryout import Tryout
from robot_learning.methods.build import build_learner
from robot_learning.methods.offline import propel
from robot_learning.methods.offline.fqi import FittedIteration
from robot_learning.methods.offline.game import play
from robot_learning.runs.run import Run
from robot_learning.runs.writer import RunWriter
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.improve import build_assessor

DRIVERS, SEED = runpy.run_path(str(ROOT / "benchmarks/drivers.py")), 1


def test_fqe_finds_a_linear_policys_mean_cost_and_its_intervals_cover_as_stated():
    A, B, K, noise = np.array([[0.9, 0.2], [0, 0.8]]), np.array([[0], [0.5]]), np.array([[-0.6, -0.9]]), 0.1
    true, covered = np.trace(scipy.linalg.solve_discrete_lyapunov(A + B @ K, noise**2 * np.eye(2))), []
    for rng in map(np.random.default_rng, range(60)):
        actions, states = rng.normal(0, 0.3, (3000, 1)), [np.zeros(2)]
        for push in actions @ B.T + rng.normal(0, noise, (3000, 2)):
            states.append(A @ states[-1] + push)
        now, then = np.array(states[:-1]), np.array(states[1:])
        features, costs = quadratic(np.c_[now, actions])[:, 1:], (now**2).sum(axis=1, keepdims=True)
        blocks, attention = np.arange(3000) // 50, np.ones(3000)
        value = fitted_value(features, quadratic(np.c_[then, then @ K.T])[:, 1:], costs, blocks, attention)
        covered.append(abs(value.means[0] - true) <= 1.645 * value.deviations[0])
    assert costs.mean() > 3 * true
    assert value.deviations[0] < 0.2 * true
    assert 0.8 <= np.mean(covered) < 1
    far = fitted_value(features, quadratic(np.c_[then, then @ K.T + 3])[:, 1:], costs, blocks, attention)
    assert far.worth < value.worth / 100


class Lake:
    """The paper's 8 by 8 FrozenLake: reach the goal, and fall in a hole with a discounted chance of at most 0.1."""

    discount, limit = 0.9, 0.1

    def __init__(self, shortcut):
        """With a `shortcut`, a hole pays as the goal does, so that the constraint binds."""
        self.moves = FrozenLakeEnv(map_name="8x8", is_slippery=False).P
        self.next, paid, self.ends = (
            np.array([[self.moves[s][a][0][i] for a in range(4)] for s in range(64)]) for i in (1, 2, 3)
        )
        holes = self.ends & (paid == 0) & (self.next != np.arange(64)[:, None])
        self.costs = np.stack([-(paid + shortcut * holes), holes], axis=-1).reshape(256, 2)
        self.flow = np.eye(64).repeat(4, axis=0) - self.discount * np.eye(64)[self.next.ravel()] * ~self.ends.reshape(
            -1, 1
        )

    def exact(self, policy):
        rows = 4 * np.arange(64) + policy
        return np.linalg.solve(self.flow[rows], self.costs[rows])[0]

    def optimum(self):
        return scipy.optimize.linprog(self.costs[:, 0], self.costs.T[1:], [self.limit], self.flow.T, np.eye(64)[0]).fun

    def log(self, guide, rng):
        """Return the pairs of 5000 episodes, in which 95% of the actions are random."""
        states, pairs = np.zeros(5000, int), []
        while len(states):
            actions = np.where(rng.random(len(states)) < 0.95, rng.integers(4, size=len(states)), guide[states])
            pairs.append(4 * states + actions)
            states = self.next[states, actions][~self.ends[states, actions]]
        return np.concatenate(pairs)


@pytest.mark.parametrize("shortcut", [False, True])
def test_the_game_reaches_frozen_lakes_exact_constrained_optimum(shortcut):
    lake, pairs, states = Lake(shortcut), np.eye(256), np.eye(64)

    def greedy(theta):
        return (q := np.where(seen, theta, 1e3).reshape(64, 4)).argmin(axis=1), q.min(axis=1) * (q.min(axis=1) < 1e3)

    def iteration(rows):
        following = lake.discount * states[lake.next.ravel()[rows]] * ~lake.ends.ravel()[rows, None]
        return FittedIteration(pairs[rows], following, lake.costs[rows])

    seen = np.ones(256, bool)
    guide = iteration(np.arange(256)).best_response(np.array([1, 9]), greedy, 99)
    rows, counts = np.unique(lake.log(guide, np.random.default_rng(0)), return_counts=True)
    seen, learner = np.isin(np.arange(256), rows), iteration(rows)

    def evaluate(policy):
        """Starting again with the chance 1 − γ makes the discounted sum a mean. An end is a state of its own."""
        onward, ended = lake.next.ravel()[rows], lake.ends.ravel()[rows]
        features, chosen = np.eye(257)[np.r_[rows, 256]], np.r_[np.where(ended, 256, 4 * onward + policy[onward]), 256]
        following = lake.discount * np.eye(257)[chosen] + (1 - lake.discount) * np.eye(257)[policy[0]]
        costs, blocks = np.vstack([lake.costs[rows], [0, 0]]), np.zeros(len(features), int)
        sums = fitted_value(features, following, costs, blocks, np.r_[counts, 5000.0]).means / (1 - lake.discount)
        return sums[1:] / lake.limit - 1, sums

    rounds = list(
        play(lambda price: learner.best_response(np.r_[1, price], greedy, 99), evaluate, np.array([0.1]), 30, 30)
    )
    estimates, exact = np.array([own for _, own in rounds]), np.array([lake.exact(policy) for policy, _ in rounds])
    assert estimates == pytest.approx(exact, abs=0.01)
    mixture = scipy.optimize.linprog(estimates[:, 0], estimates.T[1:], [0.99 * lake.limit], [[1] * len(rounds)], [1])
    cost, holes = mixture.x @ exact
    assert (holes <= lake.limit, holes > 0.09) == (True, shortcut)
    assert cost == pytest.approx(lake.optimum(), rel=0.01)


def test_the_gate_refuses_only_what_is_surely_worse_and_over_a_limit():
    def found(low, high, logs=None):
        sources = {"model": (low, high)} | ({"logs": logs} if logs else {})
        return Assessment({key: {"error": Interval(np.mean(own), *own)} for key, own in sources.items()})

    limits, stopped = {"error": 0.1}, Assessment(reasons={"model": "the guard stops it"})
    assert "at least 0.2" in objection(limits, found(0.2, 0.3), lambda: found(0.05, 0.08))
    assert "at least 0.12" in objection(limits, found(0.09, 0.11, (0.12, 0.2)), lambda: None)
    assert objection(limits, stopped, lambda: found(0.2, 0.3)) == "the guard stops it"
    for candidate, incumbent in (
        (found(0.09, 0.2), found(0.01, 0.02)),
        (found(0.2, 0.3), found(0.25, 0.4)),
        (found(0.05, 0.09, (0.12, 0.2)), None),
        (stopped, stopped),
    ):
        assert not objection(limits, candidate, lambda own=incumbent: own)


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """The run that is imported from five minutes of a mediocre, scripted driver."""
    return DRIVERS["logged_run"](tmp_path_factory.mktemp("logged"), "car", SEED, 300)


@pytest.fixture
def run(logged, tmp_path):
    return Run(shutil.copytree(logged.folder, tmp_path / "run"))


def on_the_simulator(run, teacher=None, rig=None):
    rig = rig or run.rig
    with closing(build_plant(rig.setup, rig.robot, SEED)) as plant:
        tried = Tryout(rig, build_task(rig), plant, run.version(), np.random.default_rng(0)).steering(teacher)
    return {name: reported(name, mean) for name, mean in tried.means.items()}


def constraints(folder, **keys):
    (path := folder / "limits.yaml").write_text(yaml.safe_dump({"robot": {"kind": "car"}, "constraints": keys}))
    return ["--constraints", str(path)]


def test_assess_agrees_with_the_simulator_and_gives_no_number_beyond_the_logs(logged, tmp_path, monkeypatch, capsys):
    source = "from drivers import pursuit\nslow, fast = pursuit(1.5, 2.4, side=0.1), pursuit(1.0, 5.8)"
    (tmp_path / "mine.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    before, words = contents(logged.folder), ["--policy", "mine:slow", "--policy", "mine:fast", "--json"]
    assert main(["assess", str(logged.folder), *constraints(tmp_path, error=0.05, acceleration=1.5), *words]) == 0
    figures = json.loads(capsys.readouterr().out)
    true = on_the_simulator(logged, FunctionTeacher(logged.rig, "", DRIVERS["pursuit"](1.5, 2.4, side=0.1)))
    for name, own in figures["mine:slow"]["measures"].items():
        for source in ("logs", "model"):
            assert own[source]["low"] <= true[name] <= own[source]["high"] < 1.7 * true[name]
    assert [figures["mine:slow"]["measures"][name]["verdict"] for name in ("error", "acceleration")] == [
        "broken",
        "kept",
    ]
    assert (figures["mine:fast"]["measures"], list(figures["mine:fast"]["no_number"])) == ({}, ["model", "logs"])
    assert figures["policy"]["measures"]["error"]["model"]["high"] < 0.01
    assert contents(logged.folder) == before


def test_improve_keeps_the_limits_and_the_zone_and_is_faster_than_the_driver(run, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("robot_learning.methods.offline.constrained.ROUNDS", 8)
    track, driver = build_task(run.rig).track, build_assessor(run, run.rig).experience.measures
    zone = {"centre": (track.points[400] + 0.08 * track.normals[400]).tolist(), "radius": 0.2}
    assert main(["improve", str(run.folder), *constraints(tmp_path, error=0.12, acceleration=1.5, zone=zone)]) == 0
    assert capsys.readouterr().out.count(": kept") == 3
    true, driver = on_the_simulator(run := Run(run.folder)), {n: reported(n, own.mean()) for n, own in driver.items()}
    assert true["error"] <= 0.12 < driver["error"]
    assert true["acceleration"] <= 1.5 < driver["acceleration"]
    assert (true["zone"], true["time"] < 0.9 * driver["time"]) == (0, True)
    skill = run.version().part("skill")
    assert main(["episodes", str(run.folder), "--good", "1"]) == 0
    assert np.array_equal(run.version().part("skill")["direct"], skill["direct"])


def test_limits_that_cannot_be_met_and_other_bad_requests_change_nothing(run, small_run, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("robot_learning.methods.offline.constrained.ROUNDS", 4)
    before = contents(run.folder)
    for status, words, said in (
        (1, ["improve", run.folder, *constraints(tmp_path, error=0.002)], "cannot be met"),
        (2, ["improve", small_run.folder], "is for a car"),
        (2, ["assess", run.folder, "--policy", "math:sqrt"], "called as function(state, ahead)"),
        (2, ["assess", run.folder, "--policy", "math:pi"], "is not a function"),
    ):
        assert main([*map(str, words)]) == status
        assert said in capsys.readouterr().err
    assert contents(run.folder) == before
    with closing(RunWriter(run.folder, run.rig)) as writer:
        writer.exclude({1, 2, 3, 4})
    assert main(["improve", str(run.folder)]) == 2
    assert "60 s are needed" in capsys.readouterr().err


def test_a_program_is_what_it_prints_and_beats_its_start_on_another_track(run, capsys, monkeypatch):
    monkeypatch.setattr(propel, "LIFTS", 4)
    assert main(["improve", str(run.folder), "--program", "--json"]) == 0
    text, program = json.loads(capsys.readouterr().out)["program"], Program(run.version().part("skill"))
    assert len(text.splitlines()) == 7
    for seen in np.random.default_rng(0).normal(0, 0.2, (50, 1, program.size)):
        motion, bends = program.act(seen, 0.0)[0][0], dict(zip(AHEAD, seen[0, BENDS], strict=True))
        names = {
            "bend": bends.get,
            "offset": seen[0, OFFSET],
            "heading": seen[0, HEADING],
            "integral": program.integrals[0],
        }
        exec(text, names)
        assert np.clip([names["speed"], names["steering"]], -run.rig.pilot.most, run.rig.pilot.most) == pytest.approx(
            motion
        )
    other = run.rig._with({"task": run.rig.config.task.model_copy(update={"track": 5})}, None)
    first = next(propel.programs(run.rig, build_task(run.rig), run.version(), None))
    with closing(build_plant(other.setup, other.robot, SEED)) as plant:
        start = Tryout(
            other, build_task(other), plant, run.version().with_skill(first), np.random.default_rng(0)
        ).steering()
    assert on_the_simulator(run, rig=other)["time"] < 0.9 / start.means["time"]


def test_the_learner_keeps_a_policy_that_would_break_a_constraint_off_the_robot(run, small_run, tmp_path):
    rig, version = run.rig.constrained(ConstraintsSection(acceleration=0.5)), run.version()
    first = next(propel.programs(rig, build_task(rig), version, None))
    with closing(RunWriter(run.folder, rig)) as writer:
        assert "`constraints.acceleration` is 0.5" in build_learner(writer)._refusal(5, version.with_skill(first))
    assessor = build_assessor(small_run, small_run.rig)
    good = small_run.version()
    bad = replace(good, policy=good.policy | {"gain_bias": -good.policy["gain_bias"]})
    assert "its error would be" in objection({"error": 1e-3}, assessor.tracking(bad), lambda: assessor.tracking(good))
    with closing(
        RunWriter(
            shutil.copytree(small_run.folder, tmp_path / "arm"),
            small_run.rig.constrained(ConstraintsSection(error=1e-3)),
        )
    ) as writer:
        assert build_learner(writer).reconsider() == small_run.last_update()
