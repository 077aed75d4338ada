"""A run's results in words, for the terminal and the report alike."""

from collections.abc import Mapping
from typing import Any

from robot_learning.control.rig import Rig
from robot_learning.records.episode import Episode
from robot_learning.records.update import Update
from robot_learning.records.version import Version

MEANINGS = {
    "pid": "before: PID tuned on the true plant",
    "nominal": "before: expert on the unlearned model",
    "expert": "after: expert on the learned model",
    "policy": "after: the learned policy, alone",
    "oracle": "expert given the true parameters",
}


def learned(rig: Rig, version: Version) -> str:
    """Return a line such as "payload 2.9 kg, delay 5 ms"."""
    if not version.number:
        return "nothing yet"
    scalars = {name: value for name, value in rig.robot.describe(version.model).items() if isinstance(value, float)}
    parts = [name.replace("[", f"{value:.2g} ").removesuffix("]") for name, value in scalars.items()]
    return ", ".join([*parts, f"delay {1e3 * version.delay:.0f} ms"])


def verdict(figures: Mapping[str, Any]) -> str:
    """Return the sentence that sums up an evaluation."""
    errors = {name: own["rms_error"] for name, own in figures["controllers"].items()}
    ratios = [
        f"{errors['policy'] / errors[name]:.1%} of `{name}`'s"
        for name in ("nominal", "pid")
        if {"policy", name} <= set(errors)
    ]
    result = f"the policy's error is {' and '.join(ratios)}" if ratios else "the policy has not yet acted alone"
    counts = f"Limit violations: {figures['limit_violations']}. Aborts: {figures['aborts']}."
    return f"After {figures['robot_seconds']:.0f} s of {figures['origin']} motion, {result.replace('`', '')}. {counts}"


def episode_line(rig: Rig, episode: Episode, update: Update) -> str:
    """Return what happened in an episode and after it."""
    stopped = f", stopped early ({episode.fault})" if episode.fault else ""
    return (
        f"Episode {episode.number}: error {1e3 * rig.rms_error(episode):.3g} mrad{stopped}, "
        f"policy's share {episode.streams['trust'].max():.0%}. {update.outcome}"
    )
