"""Vendors' URDFs, from `init` with nothing edited, learned over ROS and then scored in simulation. Run it alone."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pybullet_data

ARMS = {
    "xArm 6": Path(pybullet_data.getDataPath()) / "xarm/xarm6_with_gripper.urdf",
    "Franka FR3": Path(__file__).parents[1] / "sim/franka.urdf",
    "UR5e": Path(__file__).parents[1] / "sim/ur5e.urdf",
}


def command(*words: object) -> str:
    environment = os.environ | {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    line = [sys.executable, "-m", "robot_learning", *map(str, words)]
    return subprocess.run(line, env=environment, capture_output=True, text=True, check=True, timeout=900).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("urdfs", nargs="*", type=Path, help="in place of the three that are at hand")
    parser.add_argument("--commands", nargs="+", default=["effort", "position"])
    parser.add_argument("--first-seed", type=int, default=4000)
    parser.add_argument("--seeds", type=int, default=2)
    arguments = parser.parse_args()
    arms, seeds = (
        {path.stem: path for path in arguments.urdfs} or ARMS,
        range(arguments.first_seed, arguments.first_seed + arguments.seeds),
    )
    with tempfile.TemporaryDirectory() as scratch:
        runs = {}
        for i, (name, mode) in enumerate((name, mode) for name in arms for mode in arguments.commands):
            command("init", arms[name], "--command", mode, "-o", config := Path(scratch) / f"{i}.yaml")
            for seed in seeds:
                runs[name, mode, seed] = Path(scratch) / f"{i}_{seed}"
                command("up", config, "--sim", "--run", runs[name, mode, seed], "--seed", seed)
        with ThreadPoolExecutor(2) as pool:
            scores = pool.map(lambda run: json.loads(command("evaluate", run, "--json")), runs.values())
            print("| Arm | Command | Seed | Policy [mrad] | pid / policy | As it is / policy | Faults | Changed |")
            print("|---" * 8 + "|")
            for key, figures in zip(runs, scores, strict=True):
                errors = {name: own["rms_error"] for name, own in figures["controllers"].items()}
                ratios = [
                    f"{errors[name] / errors['policy']:.1f}" if name in errors else "" for name in ("pid", "as_is")
                ]
                faults, changed = (
                    f"{figures['limit_violations']}, {figures['aborts']}",
                    figures["controllers"]["policy"]["filtered_share"],
                )
                print(
                    "",
                    *key,
                    f"{1e3 * errors['policy']:.3f}",
                    *ratios,
                    faults,
                    f"{changed:.1%}",
                    "",
                    sep=" | ",
                    flush=True,
                )


if __name__ == "__main__":
    main()
