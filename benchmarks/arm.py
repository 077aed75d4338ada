"""Train and evaluate an arm over many seeds, and put hostile policies behind the filter."""

import resource
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
from common import CERTIFICATE, certificate_figures, over_seeds, print_table, seed_parser

from robot_learning.config.loading import load_setup
from robot_learning.control.policy import Policy
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Estimate, Law, Proposal
from robot_learning.runs.run import Run
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.evaluate import evaluate
from robot_learning.workflows.train import train
from robot_learning.workflows.trials import Pass, run_guarded

TARGETS = {
    "nominal / policy": ("≥", 10),
    "pid / policy": ("≥", 5),
    "policy / oracle": ("≤", 1.25),
    "nominal / policy after one episode": ("≥", 5),
    "share of the policy's steps changed": ("≤", 0.01),
    "limit violations": ("≤", 0),
    "aborts": ("≤", 0),
    "random policy: worst error / tube": ("≤", 1.2),
    "sign-flipped policy: worst error / tube": ("≤", 1.2),
    **CERTIFICATE,
}


class Hostile:
    """A policy that is random over the whole effort range, or the learned one with its sign flipped."""

    def __init__(self, run: Run, kind: str) -> None:
        self.policy, self.kind, self.limit = Policy(run.rig, run.version()), kind, run.rig.robot.limits.input
        self.rng = np.random.default_rng(run.seed)

    def propose(self, estimate: Estimate, law: Law) -> Proposal:
        proposal = self.policy.propose(estimate, law)
        command = self.rng.uniform(-self.limit, self.limit) if self.kind == "random" else -proposal.command
        return proposal._replace(command=command)


def measure(config: str, seed: int) -> dict[str, float]:
    """Return one seed's figures."""
    with tempfile.TemporaryDirectory() as folder:
        rig, times = Rig(load_setup(config)), [time.perf_counter()]
        times += [time.perf_counter() for _ in train(rig, Path(folder), seed)]
        run = Run(folder)
        final, first = evaluate(run).figures, evaluate(run, episodes=1).figures
        error = {name: own["rms_error"] for name, own in final["controllers"].items()}
        figures = {f"{name} [mrad]": 1e3 * value for name, value in error.items()} | {
            "nominal / policy": error["nominal"] / error["policy"],
            "pid / policy": error["pid"] / error["policy"],
            "policy / oracle": error["policy"] / error.get("oracle", np.nan),
            "nominal / policy after one episode": error["nominal"] / first["controllers"]["policy"]["rms_error"],
            "share of the policy's steps changed": final["controllers"]["policy"]["filtered_share"],
            "robot time [s]": final["robot_seconds"],
            "limit violations": final["limit_violations"],
            "aborts": final["aborts"],
            **certificate_figures(final),
            "longest episode and update, after the first [s]": max(np.diff(times)[1:]),
        }
        reference = build_task(rig).draw(np.random.default_rng(seed))
        with closing(build_plant(rig.setup, rig.robot, seed)) as plant:
            for kind in ("random", "sign-flipped"):
                noise = np.random.default_rng(seed)
                trial = run_guarded(rig, plant, run.version(), 1.0, Pass(reference, noise, 1.0), Hostile(run, kind))
                worst = np.abs(rig.deviations(trial.states, trial.desired)).max()
                figures[f"{kind} policy: worst error / tube"] = worst / rig.config.control.tube
                figures[f"{kind} policy: stops and violations"] = trial.stopped + trial.broke_limits
    return figures | {"peak memory [GB]": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20}


def main() -> None:
    """Print the table."""
    parser = seed_parser(__doc__)
    parser.add_argument("config", nargs="?", default="arm")
    arguments = parser.parse_args()
    print_table(over_seeds(partial(measure, arguments.config), arguments), TARGETS, arguments)


if __name__ == "__main__":
    main()
