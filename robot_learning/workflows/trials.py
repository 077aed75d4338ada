"""Run a controller on a simulated plant, and score it by the plant's true state."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Controller, Step
from robot_learning.records.plant import Plant
from robot_learning.records.reference import Reference
from robot_learning.records.version import Version
from robot_learning.workflows.loop import Loop, Proposer

SETTLING = 1.0
"""Every controller holds the start for this long [s], unscored, so that integrators find the load."""


Pass = tuple[Reference, np.random.Generator]
"""A reference, with the source of the sensors' noise."""


@dataclass(frozen=True)
class Trial:
    """The scored steps of one pass."""

    errors: Array  # (steps, error_size)
    commands: Array  # (steps, m)
    broke_limits: bool
    stopped: bool = False
    changed: float = 0.0
    """The share of steps on which the guard changed the command or took over."""


def run_trial(
    rig: Rig,
    plant: Plant,
    controller: Callable[[float, Array], Array],
    reference: Reference,
    noise: np.random.Generator,
) -> Trial:
    """Run a function from the time and the measured state to the command. The reference starts at time zero."""
    plant.reset(reference.states[0], copy.deepcopy(noise))  # The same generator gives the same noise again.
    settling, states, commands = round(SETTLING / rig.dt), [], []
    for tick in range(-settling, len(reference.states) - 1):
        states.append(plant.true_state())
        commands.append(controller(tick * rig.dt, plant.measure()))
        plant.step(commands[-1])
    (errors,) = rig.dynamics.difference(np.array(states[settling:]), reference.states[:-1])
    return Trial(errors, np.array(commands[settling:]), bool(rig.robot.limits.violated(np.array(states)).any()))


def run_guarded(
    rig: Rig,
    plant: Plant,
    version: Version,
    trust: float,
    reference: Reference,
    noise: np.random.Generator,
    policy: Proposer | None = None,
) -> Trial:
    """Run a version behind the guard: its expert if `trust` is 0, its policy alone if 1."""
    loop, steps = Loop(rig, version, policy), list[Step]()
    loop.expert.follow(reference, trust)

    def control(time: float, state: Array) -> Array:
        steps.append(loop.step(time, state))
        return steps[-1].sent

    trial = run_trial(rig, plant, control, reference, noise)
    meant = Controller.POLICY if trust else Controller.EXPERT
    changed = [step.controller != meant or (step.sent != step.asked).any() for step in steps[-len(trial.errors) :]]
    return Trial(trial.errors, trial.commands, trial.broke_limits, bool(loop.guard.fault), float(np.mean(changed)))
