"""`import`: an hour of seven joints at 500 Hz in each storage, a refit as a run grows, the real pendulum; and PSIM."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg
from common import rig_of
from rosbags.rosbag2 import Reader, StoragePlugin, Writer

from robot_learning.control.psim import PredictiveFilter
from robot_learning.learning.psim import learn_filter
from robot_learning.runs.run import Run
from robot_learning.workflows.logs.cdr import typestore
from robot_learning.workflows.train import train

TOPICS = {
    "/joint_states": "sensor_msgs/msg/JointState",
    "/forward_effort_controller/commands": "std_msgs/msg/Float64MultiArray",
}


def timed(*words: object) -> tuple[float, float]:
    """Return a command's seconds and peak gigabytes."""
    began = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "robot_learning", *map(str, words)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert not status, words
    return time.perf_counter() - began, usage.ru_maxrss / 2**20


def repeated(run: Run, seconds: float) -> Iterator[tuple[float, int]]:
    """Yield stamps, each with a row of the run's steps, which go round and round."""
    count = sum(len(episode.streams["stamp"]) for episode in run.episodes)
    return ((k * run.rig.dt, k % count) for k in range(round(seconds / run.rig.dt)))


def write_logs(run: Run, folder: Path, seconds: float) -> dict[str, Path]:
    states, sent = (np.vstack([episode.streams[name] for episode in run.episodes]) for name in ("state", "sent"))
    store, names = typestore(), list(run.rig.robot.coordinates)

    def new(kind: str, *fields: Any) -> Any:
        return store.types[kind.replace("/", "/msg/")](*fields)

    head, layout = (
        new("std_msgs/Header", new("builtin_interfaces/Time", 0, 0), "base_link"),
        new("std_msgs/MultiArrayLayout", [], 0),
    )
    pairs = [
        (new("sensor_msgs/JointState", head, names, x[:7], x[7:], u), new("std_msgs/Float64MultiArray", layout, u))
        for x, u in zip(states, sent, strict=True)
    ]
    raw = [[bytes(store.serialize_cdr(own, own.__msgtype__)) for own in pair] for pair in pairs]
    for plugin in StoragePlugin:
        with Writer(folder / plugin.name, version=9, storage_plugin=plugin) as writer:
            links = [writer.add_connection(topic, kind, typestore=store) for topic, kind in TOPICS.items()]
            for stamp, row in repeated(run, seconds):
                nanoseconds = 1_800_000_000 * 10**9 + round(1e9 * stamp)
                writer.write(
                    links[0],
                    nanoseconds,
                    raw[row][0][:4] + np.array(divmod(nanoseconds, 10**9), "<u4").tobytes() + raw[row][0][12:],
                )
                writer.write(links[1], nanoseconds, raw[row][1])
    lines = [",".join(f"{value:.9g}" for value in row) for row in np.hstack([states, sent])]
    with (folder / "log.csv").open("w") as file:
        print("time", *(f"{kind}{i}" for kind in "qvu" for i in range(7)), sep=",", file=file)
        file.writelines(f"{stamp:.4f},{lines[row]}\n" for stamp, row in repeated(run, seconds))
    return {"MCAP": folder / "MCAP", "sqlite3": folder / "SQLITE3", "CSV": folder / "log.csv"}


def peer_seconds(bag: Path) -> float:
    """Return the time in which the rosbags library only reads and decodes the same messages."""
    began, store = time.perf_counter(), typestore()
    with Reader(bag) as reader:
        for link, _, data in reader.messages():
            store.deserialize_cdr(data, link.msgtype)
    return time.perf_counter() - began


def imports(folder: Path) -> None:
    columns = {
        key: [f"{kind}{i}" for i in range(7)] for key, kind in (("position", "q"), ("velocity", "v"), ("command", "u"))
    }
    list(train(rig_of("arm", robot={"rate_hz": 500}, learning={"episodes": 4}), folder / "source", 4000))
    run, config = Run(folder / "source"), folder / "source/logs.yaml"
    config.write_text(
        (run.folder / "config.yaml").read_text().replace("log: null", f"log: { {'time': 'time', **columns} }")
    )
    print(
        "| Log | Length | `import` [s] | Memory [GB] | Refit [s] | rosbags, decoding alone [s] |\n" + "|---" * 6 + "|"
    )
    for minutes in (2, 60):
        with tempfile.TemporaryDirectory() as scratch:
            for name, log in write_logs(run, Path(scratch), 60 * minutes).items():
                seconds, memory = timed("import", config, log, "--run", into := Path(scratch) / f"run_{name}")
                refit, peer = (
                    timed("episodes", into, "--include", 1)[0],
                    f"{peer_seconds(log):.1f}" if log.is_dir() else "",
                )
                assert Run(into).last_update().decision == "promoted"
                print(f"| {name} | {minutes} min | {seconds:.1f} | {memory:.2f} | {refit:.1f} | {peer} |", flush=True)


def pendulum(data: Path, folder: Path) -> None:
    timed("import", data / "pendulum.yaml", *(data / f"trajectory_0{i}.csv" for i in range(3)), "--run", folder)
    log, model = np.loadtxt(data / "trajectory_03.csv", delimiter=",", skiprows=1), Run(folder).model
    rows = np.array([np.interp(np.arange(0, log[-1, 0], 0.002), log[:, 0], column) for column in log.T]).T
    x, u = rows[:, 1:5], rows[:, 9:11]
    ends = [model.rollout(x[k], u[k : k + 50], 0.002, u[:k][-30:])[-1] - x[k + 50] for k in range(0, len(x) - 50, 25)]
    print(f"The pendulum's run 03: {1e3 * np.sqrt(np.mean(np.square(ends)[:, :2])):.1f} mrad")


def psim_over_kalman(seed: int) -> float:
    """Return the ratio of squared one-step errors on new data, for a drawn system of four states and two outputs."""
    rng = np.random.default_rng(seed)
    A, C, x, observations = rng.normal(size=(4, 4)), rng.normal(size=(2, 4)), np.zeros(4), []
    A *= 0.97 / np.abs(np.linalg.eigvals(A)).max()
    for _ in range(15_000):
        observations.append(C @ x + rng.standard_normal(2))
        x = A @ x + 0.3 * rng.standard_normal(4)
    known, new = np.split(np.array(observations), [5000])
    machine, P = (
        PredictiveFilter(learn_filter([(known, known[:, :0])], rng) or {}),
        scipy.linalg.solve_discrete_are(A.T, C.T, 0.09 * np.eye(4), np.eye(2)),
    )
    misses = np.array([machine.update(observation)[:2] for observation in new])[50:-1] - new[51:]
    return float(np.mean(misses**2) / (np.trace(C @ P @ C.T) / 2 + 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pendulum", type=Path, help="the folder of DFKI's logs, with pendulum.yaml")
    arguments, ratios = parser.parse_args(), [psim_over_kalman(seed) for seed in range(4000, 4010)]
    print(f"PSIM's squared error over the Kalman filter's: median {np.median(ratios):.3f}, worst {max(ratios):.3f}")
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.pendulum:
            pendulum(arguments.pendulum, Path(scratch) / "pendulum")
        imports(Path(scratch))


if __name__ == "__main__":
    main()
