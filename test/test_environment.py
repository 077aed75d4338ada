"""The Gymnasium task's residuals, its charge for a crash, and its agents as controllers."""

from contextlib import closing

import numpy as np
import pytest

from robot_learning.control.design import nominal_version
from robot_learning.errors import InputError
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.environment import TaskEnvironment
from robot_learning.workflows.evaluate import score
from robot_learning.workflows.trials import Pass, run_guarded, run_trial


@pytest.mark.parametrize("guard", [True, False])
def test_an_idle_residual_is_the_nominal_controller(guard):
    with TaskEnvironment("helicopter", 3, guard, residual=0.01) as task:
        rig, target = task.rig, build_task(task.rig).draw(np.random.default_rng(0))
        one = Pass(target._replace(states=target.states[:50]), np.random.default_rng(0), 0.5)
        with closing(build_plant(rig.setup, rig.robot, 3)) as plant:
            idle = run_trial(rig, plant, task.controller(lambda _: np.zeros(4), one.target), one)
            nominal = run_guarded(rig, plant, nominal_version(rig), 0.0, one)
    assert score(rig, [idle])["cost"] == pytest.approx(score(rig, [nominal])["cost"], rel=0.1)


def test_a_residual_is_its_share_of_the_limits():
    shares, commands = np.linspace(0, 0.03, 4), []
    with TaskEnvironment("helicopter", 3, guard=False, residual=shares) as task:
        for action in (0, -5):
            task.reset(seed=0)
            commands.append(task.step(np.full(4, action))[-1]["command"])
    assert np.allclose(commands[0] - commands[1], shares * task.rig.robot.limits.input)


@pytest.mark.parametrize("wrong", [-0.1, 0, [0.1, 0.1], np.nan])
def test_a_bad_residual_is_refused(wrong):
    with pytest.raises(InputError, match="residual"):
        TaskEnvironment("helicopter", residual=wrong)


def test_breaking_a_speed_limit_at_once_does_not_pay():
    with TaskEnvironment("arm", 3, guard=False) as task:
        task.reset(seed=0)
        for _ in range(20):
            _, reward, crashed, _, information = task.step(np.r_[np.zeros(6), 1])
            if crashed:
                break
    assert crashed and information["cost"] < task.crash_cost < -reward / 950
