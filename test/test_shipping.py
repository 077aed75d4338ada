"""A policy's life after training: as ONNX, in a later run, and watched by the forecast."""

import json
import shutil

import casadi as ca
import numpy as np
import onnx
import onnxruntime
import pytest
from bench import Bench
from conftest import ROOT, SMALL, contents, write_config

from robot_learning.cli.main import main
from robot_learning.control.forecast import Forecast, OnlineValue
from robot_learning.learning.memory import recent_episodes
from robot_learning.runs.run import Run
from robot_learning.workflows.logs.onnx_graph import DOUBLE, Graph, Tensor


def check_onnx(run, folder):
    path = folder / "policy.ONNX"
    assert main(["export", str(run.folder), "-o", str(path)]) == 0
    onnx.checker.check_model(path, full_check=True)
    session, rig, policy = onnxruntime.InferenceSession(path), run.rig, run.policy
    usual, rng = np.concatenate([*[rig.robot.home] * 3, rig.calm]), np.random.default_rng(0)
    rows = (usual + rng.normal(size=(200, len(usual))) * np.geomspace(1e-5, 1e37, 200)[:, None]).astype(np.float32)
    (commands,) = session.run(["command"], {"observation": rows})
    assert commands[:30] == pytest.approx(policy(rows[:30]), rel=1e-5, abs=1e-5)
    assert (np.abs(commands) <= rig.robot.limits.input.astype(np.float32)).all()
    facts = {key: json.loads(own) for key, own in session.get_modelmeta().custom_metadata_map.items()}
    assert facts["observation"][-1]["first"] + len(facts["observation"][-1]["entries"]) == policy.observation_size
    assert facts["command"] == list(rig.robot.inputs)
    assert "guard is not in it" in session.get_modelmeta().description


@pytest.mark.parametrize("name", ["small", "format_1", "format_1_helicopter"])
def test_onnx_runtime_gives_the_policys_commands_and_is_finite_for_any_observation(name, small_run, tmp_path, capsys):
    check_onnx(small_run if name == "small" else Run(ROOT / "test/data" / name), tmp_path)
    assert "guard is not in it" in capsys.readouterr().err


def test_every_operation_that_a_robots_class_may_use_is_exported():
    a, b = ca.vertsplit(x := ca.SX.sym("x", 2))
    single = [f(a) for f in (ca.cos, ca.tan, ca.asin, ca.acos, ca.atan, ca.sign, ca.floor, ca.ceil, ca.exp, ca.tanh)]
    double = [f(a, b) for f in (ca.atan2, ca.copysign, ca.fmin, ca.fmax, ca.lt, ca.le, ca.eq, ca.ne)]
    logic = [
        ca.logic_and(a > 0, b),
        ca.logic_or(a > 0, b > 0),
        ca.if_else(a > b, 1 / b, ca.log(a**2) * ca.fabs(b) ** 1.5),
    ]
    function, graph = ca.Function("f", [x], [ca.vertcat(*single, *double, *logic, 3)]), Graph()
    (output,) = graph.apply(function, Tensor(graph, "x", (1, 2)))
    ends = [[onnx.helper.make_tensor_value_info(name, DOUBLE, [None, None])] for name in ("x", output.name)]
    body = onnx.helper.make_graph(graph.nodes, "f", *ends, graph.constants.values())
    model = onnx.helper.make_model(body, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8)
    rows = np.random.default_rng(0).uniform(-1, 1, (50, 2))
    (found,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": rows})
    assert found == pytest.approx(np.array(function.map(50)(rows.T)).T, abs=1e-5)


def test_a_new_task_begins_as_well_as_the_earlier_run_ended_and_a_sister_probes(small_run, tmp_path):
    config, before = (
        write_config(tmp_path, **SMALL | {"task": {"duration": 2, "home": [0.3, 1]}}),
        contents(small_run.folder),
    )
    for name, words in (("same", ["--same-robot"]), ("sister", [])):
        assert main(["inherit", str(config), str(small_run.folder), "--run", str(tmp_path / name), *words]) == 0
        assert Run(tmp_path / name).version().probes == (name == "sister")
        assert main(["train", str(config), "--run", str(tmp_path / name), "--episodes", "1"]) == 0
    same, sister = Run(tmp_path / "same"), Run(tmp_path / "sister")
    first, _, last = map(small_run.rig.rms_error, small_run.episodes)
    assert same.rig.rms_error(same.episode(4)) < 1.5 * last < first / 5
    assert (same.seed, sister.seed, same.last_update().done) == (small_run.seed, small_run.seed + 1, 1)
    fitted = [[own.number for own in recent_episodes(run, 4, run.last_update().lineage)] for run in (same, sister)]
    assert fitted == [[1, 2, 3, 4], [4]]
    assert sister.last_update().decision == "promoted"
    assert contents(small_run.folder) == before


def test_inherit_refuses_another_robot_and_a_run_that_has_begun(small_run, small_config, tmp_path, capsys):
    begun = shutil.copytree(small_run.folder, tmp_path / "begun")
    for robot, folder, words, said in (
        ({"rate_hz": 100}, "new", [], "another `robot.rate_hz`"),
        ({"joints": ["elbow", "shoulder"]}, "new", [], "in that order"),
        ({"tool": {"mass": 1}}, "new", ["--same-robot"], "leave --same-robot out"),
        ({}, "new", ["--same-robot", "--seed", "7"], "--seed"),
        ({}, "begun", ["--same-robot"], "has begun already"),
    ):
        config = write_config(tmp_path, **SMALL | {"robot": SMALL["robot"] | robot})
        assert main(["inherit", str(config), str(small_run.folder), "--run", str(tmp_path / folder), *words]) == 2
        assert said in capsys.readouterr().err
    assert not (tmp_path / "new").exists()
    assert contents(begun) == contents(small_run.folder)


def test_the_online_value_does_nearly_as_well_as_the_best_fixed_one_in_hindsight():
    """The costs are not Markov in the features."""
    rng, discount, times = np.random.default_rng(0), 0.8, np.arange(3000)
    features = np.c_[np.ones(3000), np.sin(times / 40)]
    costs, value, predicted = (
        2 + features[:, 1] + 0.5 * np.sin(times / 7) + rng.normal(0, 0.3, 3000),
        OnlineValue(2, discount),
        [],
    )
    for now, cost, following in zip(features, costs, features[1:], strict=False):
        predicted.append(now @ value.weights)
        value.learn(now, cost, following)
    came = np.convolve(costs, (1 - discount) * discount ** np.arange(50)[::-1], "valid")
    best = np.linalg.lstsq(features[: len(came)], came)[1][0] / len(came)
    assert np.mean((predicted[: len(came)] - came) ** 2) < 1.3 * best < came.var() / 3


def test_the_forecast_predicts_the_error_and_warns_only_once_the_robot_is_worse(small_run):
    rig, forecast, warned, errors = small_run.rig, Forecast(small_run.rig), [], []
    bench = Bench(rig, small_run.version(), small_run.seed)
    step = bench.plant.step
    for tick in range(1400):
        if tick == 1000:
            predicted, bench.plant.step = (
                forecast.predicted,
                lambda command: step(command + 0.3 * np.sin(len(warned) / 15)),
            )
        forecast.hear(last := bench.run(rig.dt)[-1])
        warned.append(bool(forecast.warning))
        errors.append(np.sqrt(np.mean(rig.deviations(last.state, last.desired) ** 2)))
    assert 0.3 < predicted / np.mean(errors[700:1000]) < 3
    assert (any(warned[:1000]), warned[1150], last.fault) == (False, True, 0)
