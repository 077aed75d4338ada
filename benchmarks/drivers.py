"""Scripted, mediocre drivers who send raw commands and leave a CSV log; and policies of varied quality."""

import math
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
import yaml
from scipy.ndimage import gaussian_filter1d

from robot_learning.arrays import Array
from robot_learning.config.loading import load_setup
from robot_learning.control.rig import Rig
from robot_learning.control.task import LESSON_PACE
from robot_learning.records.plant import Plant
from robot_learning.records.reference import Reference
from robot_learning.runs.run import Run
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.classical.cascade import Cascade
from robot_learning.workflows.logs.importing import import_logs

WHEELBASE = 0.33
Function = Callable[[Array, Array], Array]


def _wander(rng: np.random.Generator, count: int, steps: float, size: int = 1) -> Array:
    """Return noise of unit size that changes over about so many steps."""
    noise = gaussian_filter1d(rng.standard_normal((count, size)), steps, axis=0)
    return noise / noise.std(axis=0)


def _drive(rig: Rig, plant: Plant, rng: np.random.Generator, seconds: float) -> Array:
    """He weaves, cuts corners, and changes his speed for no reason."""
    task, count, rows, place = build_task(rig), round(seconds / rig.dt), [], 0
    points, bends = task.track.points, np.abs(task.track.curvatures)
    moods, weaves, shakes = (_wander(rng, count, time / rig.dt, 2) for time in (0.7, 0.4, 0.08))
    plant.reset(task.start, rng)
    for k in range(count):
        state, near = plant.measure(), (place + np.arange(60)) % len(points)
        place, facing = near[np.linalg.norm(points[near] - state[:2], axis=1).argmin()], np.exp(1j * state[2])
        speed, aimed = (complex(*state[3:5]) / facing).real, (place + 22) % len(points)
        aim = complex(*(points[aimed] + 0.17 * weaves[k, 0] * task.track.normals[aimed] - state[:2])) / facing
        wanted = min(np.clip(2.4 + 0.6 * moods[k, 0], 1.2, 4.2), math.sqrt(4.5 / (bends[near[:45]].max() + 1e-3)))
        push = np.clip(3 * (wanted - speed) + 0.4 * shakes[k, 0], -2.5, 2.0)
        command = np.array([3.74 * push, math.atan(2 * WHEELBASE * aim.imag / abs(aim) ** 2) + 0.02 * shakes[k, 1]])
        rows.append(np.r_[k * rig.dt, state, command := command.clip(-rig.robot.limits.input, rig.robot.limits.input)])
        plant.step(command)
    return np.array(rows)


def _fly(rig: Rig, plant: Plant, rng: np.random.Generator, seconds: float) -> Array:
    """A cascaded PID flies the funnel again and again, up to a metre astray and at an uneven pace."""
    task, rows, weights = build_task(rig), list[Array](), rig.robot.parameters.nominal
    states = task.episode(rng, task.start, False, weights, LESSON_PACE)
    path, pilot = np.c_[states[:, :3], np.unwrap(rig.robot.yaw(states))], Cascade(rig, None)
    while len(rows) * rig.dt < seconds:
        own = path + _wander(rng, len(path), 0.6 / rig.dt, 4) * [0.3, 0.3, 0.2, 0.15]
        own += _wander(rng, len(path), 0.25 / rig.dt, 4) * [0.02, 0.02, 0.02, 0.02]
        target = Reference(rig.robot.flight(own[:, :3], own[:, 3], rig.dt), rig.dt)
        control, first = pilot.controller(target, pilot.starts()[0]), len(rows) and rows[-1][0] + 2
        plant.reset(target.states[0], rng)
        for k in range(len(own)):
            command = control(k * rig.dt, state := plant.measure())
            rows.append(np.r_[first + k * rig.dt, state, command])
            plant.step(command)
    return np.array(rows)


def logged_run(folder: Path, kind: str, seed: int, seconds: float = 600, **sections: dict) -> Run:
    """Write `log.csv` and `config.yaml`, and return the run that is imported from them."""
    config, path = {"robot": {"kind": kind}, **sections}, folder / "config.yaml"
    path.write_text(yaml.safe_dump(config))
    rig = Rig(load_setup(path))
    with closing(build_plant(rig.setup, rig.robot, seed)) as plant:
        rows = {"car": _drive, "helicopter": _fly}[kind](rig, plant, np.random.default_rng(seed), seconds)
    sizes = {"position": rig.robot.pose_size, "velocity": len(rig.robot.coordinates), "command": rig.robot.input_size}
    columns = {name: [f"{name}{i}" for i in range(size)] for name, size in sizes.items()}
    header = ",".join(["time", *(name for names in columns.values() for name in names)])
    np.savetxt(folder / "log.csv", rows, "%.6f", ",", header=header, comments="")
    path.write_text(yaml.safe_dump(config | {"log": {"time": "time", **columns}}))
    import_logs(load_setup(path), [folder / "log.csv"], folder / "run", lambda _: None)
    return Run(folder / "run")


def pursuit(look: float, speed: float, gain: float = 1.0, side: float = 0.0) -> Function:
    """Return pure pursuit of the place so many metres on and to the left, at one speed."""

    def policy(state: Array, ahead: Array) -> Array:
        points = ahead[:, 0] + 1j * ahead[:, 1]
        gone = np.r_[0, np.cumsum(np.abs(np.diff(points)))]
        aim = (np.interp(look, gone, points) - complex(*state[:2])) * np.exp(-1j * state[2]) + 1j * side
        return np.array([speed, gain * math.atan(2 * WHEELBASE * aim.imag / (abs(aim) ** 2 + 1e-9))])

    return policy


def chase(lead: int, gain: float, pace: float = 1.0, above: float = 0.0) -> Function:
    """Return a helicopter's policy: the course's velocity `lead` tenths of a second on, and a pull towards it."""

    def yaw(state: Array) -> float:
        x, y, z, w = state[3:7]
        return math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))

    def policy(state: Array, ahead: Array) -> Array:
        velocity = ahead[0, 7:10] + 6.7 / lead * (ahead[lead, 7:10] - ahead[0, 7:10])
        velocity = pace * velocity + gain * (ahead[0, :3] + [0, 0, above] - state[:3])
        level = complex(*velocity[:2]) * np.exp(-1j * yaw(state))
        turn = gain * math.remainder(yaw(ahead[0]) - yaw(state), math.tau)
        return np.array([level.real, level.imag, velocity[2], pace * ahead[6, 12] + turn])

    return policy


POLICIES = {
    "car": [
        *(pursuit(look, speed) for look, speed in ((0.8, 2.0), (1.0, 2.6), (1.3, 1.8), (1.3, 2.4), (1.6, 2.2))),
        *(pursuit(1.1, 2.1, 0.75), pursuit(1.2, 2.5, 1.25), pursuit(1.9, 2.7), pursuit(1.0, 1.6, side=0.1)),
        *(pursuit(1.1, 2.3, side=-0.2), pursuit(1.5, 2.9), pursuit(1.2, 2.0, side=0.25)),
    ],
    "helicopter": [
        *(chase(lead, gain) for lead, gain in ((1, 0.6), (2, 1.2), (4, 1.0), (5, 0.7), (7, 1.2), (3, 0.5))),
        *(chase(2, 1.0, 0.9), chase(2, 0.8, 1.08), chase(3, 1.0, above=0.3), chase(2, 1.2, above=-0.45)),
        *(chase(4, 1.4, 0.95), chase(6, 0.9, 1.05)),
    ],
}
