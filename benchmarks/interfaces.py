"""Time what users call, through Python, the command and ROS, on small and large robots and references."""

import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import robot_learning as rl
from robot_learning.config.loading import load_setup
from robot_learning.workflows.loop import Loop

COMMAND = [sys.executable, "-m", "robot_learning"]


def microseconds(call: Callable[[], object], number: int = 200) -> str:
    """Return the median time of a call."""
    return f"{1e6 * np.median(timeit.repeat(call, number=1, repeat=number)):.0f} µs"


def seconds(*words: object) -> str:
    """Return a command's wall time and peak memory."""
    begin = time.perf_counter()
    process = subprocess.Popen([*COMMAND, *map(str, words)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    return f"{time.perf_counter() - begin:.3g} s, {usage.ru_maxrss / 2**20:.2f} GB" if status == 0 else "failed"


def write_configs(folder: Path) -> dict[str, Path]:
    """Return the bundled arm, two of its joints, two arms on one base, and the arm with a long reference."""
    setup = load_setup("arm")
    body = re.search(r"<joint.*</link>", setup.urdf, re.DOTALL)[0]
    twin = re.sub(r'"(joint\d|link[1-7])"', r'"twin_\1"', body)
    (folder / "one.urdf").write_text(setup.urdf)
    (folder / "two.urdf").write_text(setup.urdf.replace(body, body + twin))
    times = np.arange(0, 60.001, 0.005)[:, None]
    move = np.hstack([times, setup.config.task.home + 0.3 * (1 - np.cos(times * np.linspace(1, 2.5, 7)))])
    np.savetxt(folder / "long.csv", move, delimiter=",", header=",".join(["time", *(f"joint{i}" for i in range(1, 8))]))
    texts = {
        "2 joints": "robot: {kind: arm, urdf: one.urdf, joints: [joint2, joint4]}",
        "14 joints": "robot: {kind: arm, urdf: two.urdf}",
        "7 joints, 60 s passes": "robot: {kind: arm, urdf: one.urdf}\ntask: {reference: long.csv}",
    }
    configs = {"7 joints": setup.path}
    for i, (name, text) in enumerate(texts.items()):
        configs[name] = folder / f"{i}.yaml"
        configs[name].write_text(text)
    return configs


def time_robot(config: Path, folder: Path) -> dict[str, str]:
    """Return one column of the table."""
    folder.mkdir()
    os.environ["ROBOT_LEARNING_CACHE"], run = str(folder / "cache"), folder / "run"
    column = {
        "`train`, compiling the model": seconds("train", config, "--run", folder / "cold"),
        "`train`": seconds("train", config, "--run", run),
        "`evaluate`, tuning the baselines": seconds("evaluate", run),
        "`report`": seconds("report", run),
        "`check`": seconds("check", config),
    }
    stored = rl.Run(run)
    model, policy, rig = stored.model, stored.policy, stored.rig
    x, u, observation = rig.robot.home, np.zeros(rig.robot.input_size), np.zeros(policy.observation_size)
    loop, episode = Loop(rig, stored.version()), stored.episode(6)
    loop.expert.stay(episode.streams["desired"][0])
    loop.expert.trust, ticks = 1.0, iter(range(10**6))
    return column | {
        "`model.step`": microseconds(lambda: model.step(x, u, 0.005)),
        "`model.rollout`, 1000 steps": microseconds(lambda: model.rollout(x, np.zeros((1000, len(u))), 0.001)),
        "`policy`, one observation": microseconds(lambda: policy(observation)),
        "`policy`, 1000": microseconds(lambda: policy(np.tile(observation, (1000, 1)))),
        "Perception, policy and guard, one step": microseconds(
            lambda: loop.step(next(ticks) * rig.dt, episode.streams["desired"][0].copy())
        ),
    }


def time_ros(run: Path) -> None:
    """Print the time of `up`, and the guard's own figures in the fifth episode."""
    begin, namespace = time.perf_counter(), ["--namespace", f"/bench_{os.getpid()}"]
    with subprocess.Popen([*COMMAND, "up", "arm", "--sim", "--run", run, *namespace], stderr=subprocess.DEVNULL) as up:
        try:
            while not (run / "updates/000004.json").exists() and up.poll() is None:
                time.sleep(0.1)
            time.sleep(3)
            status = subprocess.run([*COMMAND, "status", "--json", *namespace], capture_output=True, timeout=30)
            up.wait(300)
        finally:
            up.terminate()
    guard, episodes = json.loads(status.stdout)["guard"], rl.Run(run).episodes
    waits = [b.streams["stamp"][0] - a.streams["stamp"][-1] for a, b in itertools.pairwise(episodes)]
    print(f"`up arm --sim`: {time.perf_counter() - begin:.0f} s; longest wait between episodes {max(waits):.1f} s")
    print(f"Guard, state in to command out: {guard['latency_ms']} ms, 99th percentile {guard['latency_p99_ms']} ms")
    print(f"Steps on which the policy was late: {guard['overruns']}")


def main() -> None:
    """Print the table."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        time_ros(folder / "ros")
        print(f"`--help`: {seconds('--help').split(',')[0]}")
        columns = {name: time_robot(config, folder / name) for name, config in write_configs(folder).items()}
    print("| |", *(f"{name} |" for name in columns), f"\n|---|{'---|' * len(columns)}")
    for row in columns["7 joints"]:
        print(f"| {row} |", *(f"{column[row]} |" for column in columns.values()))


if __name__ == "__main__":
    main()
