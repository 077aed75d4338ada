"""Run a controller on a simulated plant, and score it by the plant's true state."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.loop import Loop, Proposer
from robot_learning.control.rig import Rig
from robot_learning.control.scoring import step_costs
from robot_learning.errors import RunError
from robot_learning.records.messages import Controller, Step
from robot_learning.records.plant import Plant
from robot_learning.records.reference import Reference
from robot_learning.records.version import Version

FINDING = 1.0
"""Sensors get this long [s] to find the robot before its first step."""
Feedback = Callable[[float, Array], Array]
"""A controller, as a function from the time [s] and the measured state to the command."""


@dataclass(frozen=True)
class Pass:
    """A target that starts at time zero, with the source of the plant's noise."""

    target: Reference
    noise: np.random.Generator
    settling: float
    """Every controller first holds the start for this long [s], unscored."""


@dataclass(frozen=True)
class Trial:
    """The scored steps of one pass."""

    states: Array
    desired: Array
    commands: Array
    broke_limits: bool
    stopped: bool = False
    changed: float = 0.0
    """The share of steps on which the guard changed the command or took over."""


def run_trial(rig: Rig, plant: Plant, controller: Feedback, one: Pass) -> Trial:
    """Run a controller on its own."""
    desired = one.target.states
    plant.reset(desired[0], copy.deepcopy(one.noise))  # The same generator gives the same noise again.
    settling, states, commands = round(one.settling / rig.dt), [], []
    for tick in range(-settling, len(desired) - 1):
        states.append(plant.true_state())
        commands.append(controller(tick * rig.dt, plant.measure()))
        plant.step(commands[-1])
    broke = bool(rig.robot.limits.violated(np.array(states)).any())
    return Trial(np.array(states[settling:]), desired[:-1], np.array(commands[settling:]), broke)


def mean_cost(rig: Rig, trial: Trial) -> float:
    """Return the task's cost, per step."""
    (errors,) = rig.dynamics.difference(trial.states, trial.desired)
    costs = step_costs(rig, errors, np.diff(trial.commands, axis=0, prepend=trial.commands[:1]))
    return float(np.nan_to_num(costs.mean(), nan=np.inf))


def measurer(rig: Rig, loop: Loop, plant: Plant, rng: np.random.Generator) -> Callable[[float], Array]:
    """Return a function from each step's stamp to the measured state, as the config's sensors tell it."""
    if not (fusion := loop.guard.fusion):
        return lambda _: plant.measure()
    from robot_learning.simulation.sensors import SimulatedSensors

    sensors, waiting = SimulatedSensors(rig.setup, plant, rng), round(FINDING / rig.dt)

    def measure(stamp: float) -> Array:
        nonlocal waiting
        for before in range(waiting, -1, -1):
            *_, state = map(fusion.hear, sensors.read(stamp - before * rig.dt))
        if state is None:
            raise RunError("The filter of `perception.sensors` has diverged. Check their noise.")
        waiting = 0
        return state

    return measure


def run_guarded(
    rig: Rig, plant: Plant, version: Version, trust: float, one: Pass, policy: Proposer | None = None
) -> Trial:
    """Run a version behind the guard: its expert if `trust` is 0, its policy alone if 1."""
    loop, steps = Loop(rig, version, policy), list[Step]()
    (loop.expert.follow if one.settling else loop.engage)(one.target, trust)

    fused = loop.guard.fusion and measurer(rig, loop, plant, copy.deepcopy(one.noise).spawn(1)[0])

    def control(time: float, state: Array) -> Array:
        steps.append(loop.step(time, fused(time) if fused else state))
        return steps[-1].sent

    trial = run_trial(rig, plant, control, one)
    meant = Controller.POLICY if trust else Controller.EXPERT
    changed = [step.controller != meant or (step.sent != step.asked).any() for step in steps[-len(trial.states) :]]
    return replace(trial, stopped=bool(loop.guard.fault), changed=float(np.mean(changed)))
