"""Time what users call, through Python, the command and ROS, on small and large robots and references."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import gymnasium
import numpy as np
from problems import doubled

import robot_learning as rl
from robot_learning.config.loading import load_setup

COMMAND = [sys.executable, "-m", "robot_learning"]
BUNDLED = ("helicopter", "car", "segway", "cartpole")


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
    """Return the bundled robots, two of the arm's joints, two arms on one base, a long reference and a long track."""
    setup = load_setup("arm")
    (folder / "one.urdf").write_text(setup.urdf)
    (folder / "two.urdf").write_text(doubled(setup.urdf))
    times = np.arange(0, 60.001, 0.005)[:, None]
    move = np.hstack([times, setup.config.task.home + 0.3 * (1 - np.cos(times * np.linspace(1, 2.5, 7)))])
    np.savetxt(folder / "long.csv", move, delimiter=",", header=",".join(["time", *(f"joint{i}" for i in range(1, 8))]))
    texts = {
        "2 joints": "robot: {kind: arm, urdf: one.urdf, joints: [joint2, joint4]}",
        "14 joints": "robot: {kind: arm, urdf: two.urdf}",
        "7 joints, 60 s passes": "robot: {kind: arm, urdf: one.urdf}\ntask: {reference: long.csv}",
    }
    angles = np.linspace(0, 2 * np.pi, 1200, endpoint=False)
    radii, widths = 45 + 12 * np.cos(3 * angles) + 6 * np.sin(7 * angles), np.full((1200, 2), 1.1)
    np.savetxt(folder / "track.csv", np.c_[radii * np.cos(angles), radii * np.sin(angles), widths], delimiter=",")
    texts["car, racing 380 m"] = "robot: {kind: car}\ntask: {kind: race, reference: track.csv, speed: 10}"
    configs = {"7 joints": setup.path} | {name: load_setup(name).path for name in BUNDLED}
    for i, (name, text) in enumerate(texts.items()):
        configs[name] = folder / f"{i}.yaml"
        configs[name].write_text(text)
    return configs


def time_robot(config: Path, folder: Path) -> dict[str, str]:
    """Return one row of the table."""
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
    environment = gymnasium.make("robot_learning/Task-v0", config=config)
    environment.reset(seed=0)
    return column | {
        "`model.step`": microseconds(lambda: model.step(x, u, 0.005)),
        "`model.rollout`, 1000 steps": microseconds(lambda: model.rollout(x, np.zeros((1000, len(u))), 0.001)),
        "`policy`, one observation": microseconds(lambda: policy(observation)),
        "`policy`, 1000": microseconds(lambda: policy(np.tile(observation, (1000, 1)))),
        "Gymnasium's `step`, guarded": microseconds(lambda: environment.step(u), 40),
    }


def time_ros(robot: str, run: Path) -> None:
    """Print the time of `up`, and the guard's own figures in the third episode."""
    begin, namespace = time.perf_counter(), ["--namespace", f"/bench_{os.getpid()}"]
    with subprocess.Popen([*COMMAND, "up", robot, "--sim", "--run", run, *namespace], stderr=subprocess.DEVNULL) as up:
        try:
            while not (run / "updates/000002.json").exists() and up.poll() is None:
                time.sleep(0.1)
            time.sleep(2)
            status = subprocess.run([*COMMAND, "status", "--json", *namespace], capture_output=True, timeout=30)
            up.wait(300)
        finally:
            up.terminate()
    guard, episodes = json.loads(status.stdout)["guard"], rl.Run(run).episodes
    waits = [b.streams["stamp"][0] - a.streams["stamp"][-1] for a, b in itertools.pairwise(episodes)]
    latency = f"{float(guard['latency_ms']):.1f} ms, {float(guard['latency_p99_ms']):.1f} ms"
    print(f"| {robot} | {time.perf_counter() - begin:.0f} s | {max(waits):.1f} s | {latency} | {guard['overruns']} |")


def main() -> None:
    """Print the table."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print("| `up --sim` | In all | Longest wait | Guard's latency: median, 99% | Steps with a late policy |")
        print("|---" * 5 + "|")
        for robot in ("arm", *BUNDLED):
            time_ros(robot, folder / f"ros_{robot}")
        print(f"\n`--help`: {seconds('--help').split(',')[0]}\n", flush=True)
        for i, (name, config) in enumerate(write_configs(folder).items()):
            row = time_robot(config, folder / name)
            if not i:
                print("| |", *(f"{heading} |" for heading in row), f"\n|---|{'---|' * len(row)}")
            print(f"| {name} |", *(f"{value} |" for value in row.values()), flush=True)


if __name__ == "__main__":
    main()
