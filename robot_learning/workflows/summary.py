"""A run's results in words, for the terminal and the report alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robot_learning.control.rig import Rig
from robot_learning.control.scoring import succeeded
from robot_learning.records.episode import Episode
from robot_learning.records.messages import Controller
from robot_learning.records.update import Update
from robot_learning.records.version import Version
from robot_learning.workflows.baselines import classical

MEANINGS = {
    "nominal": "before: expert on the unlearned model",
    "expert": "after: expert on the learned model",
    "policy": "after: the learned policy, alone",
    "oracle": "expert given the true parameters",
}


def meaning(rig: Rig, controller: str) -> str:
    """Return what a controller of an evaluation is."""
    if family := classical(rig).get(controller):
        return f"before: {family.meaning}" + ", tuned on the true plant" * (controller != "as_is")
    return MEANINGS.get(controller, "yours")


def learned(rig: Rig, version: Version) -> str:
    """Return a line such as "payload 2.9 kg, delay 5 ms"."""
    if not version.number:
        return "nothing yet"
    if np.array_equal(rig.model(version).weights, rig.robot.parameters.nominal):
        return "a policy, and no model"
    scalars = {name: value for name, value in rig.robot.describe(version.model).items() if isinstance(value, float)}
    parts = [
        name.replace("[", f"{float(f'{value:.2g}'):g} ").removesuffix("]").strip() for name, value in scalars.items()
    ]
    return ", ".join([*parts, f"delay {1e3 * version.delay:.0f} ms"])


def verdict(rig: Rig, figures: Mapping[str, Any]) -> str:
    """Return the sentence that sums up an evaluation."""
    errors = {name: own["rms_error"] for name, own in figures["controllers"].items()}
    ratios = [
        f"{errors['policy'] / errors[name]:.1%} of `{name}`'s"
        for name in ("nominal", "pid")
        if {"policy", name} <= set(errors)
    ]
    result = f"the policy's error is {' and '.join(ratios)}" if ratios else "the policy has not yet acted alone"
    if rig.goal is not None and ratios:
        result = f"the policy reaches the goal in {figures['controllers']['policy']['success_rate']:.0%} of its tries"
    counts = f"Limit violations: {figures['limit_violations']}. Aborts: {figures['aborts']}."
    return f"After {figures['robot_seconds']:.0f} s of {figures['origin']} motion, {result.replace('`', '')}. {counts}"


def certified(rig: Rig, certificate: Mapping[str, Any] | None) -> str:
    """Return the certificate in words."""
    if not certificate:
        return (
            "No certificate: that takes a motion to follow, a whole episode on a learned version before the last, "
            "and a model by which V halves within 2 s."
        )
    bound, worst, unit = 1e3 * certificate["bound"], 1e3 * certificate["worst_error"], rig.robot.error_unit
    return (
        f"Certificate, from episode {certificate['episode']}: the error stays within {bound:.3g} {unit}. "
        f"{certificate['kept']:.1%} of the {certificate['steps']} later steps kept that; the worst was {worst:.3g}."
    )


def lesson_name(episode: Episode) -> str:
    """Return what kind of lesson an episode is, if it is one."""
    practised = (episode.streams["controller"] == Controller.TAUGHT).any()
    return "the taught policy's round" if practised else "a demonstration" * episode.lesson


def happened(episode: Episode) -> list[str]:
    """Return what cut into an episode."""
    count = len(episode.takeovers)
    takeovers = f"{count} takeover{'s' * (count > 1)} of {episode.operator_seconds:.1f} s"
    return [takeovers] * bool(count) + [f"stopped early ({episode.fault})"] * bool(episode.fault)


def taught(rig: Rig, figures: Mapping[str, Any]) -> list[str]:
    """Return sentences on an evaluation's `teaching`; none if nobody has taught."""
    lines = []
    if figures["takeovers"]:
        counts = f"{figures['takeovers']}, for {figures['operator_seconds']:.1f} s in all"
        lines.append(f"Takeovers: {counts}. Episodes since the last: {figures['episodes_since_takeover']}.")
    for name, weights in figures.get("style", {}).items():
        lines.append(f"Style of {name}: {', '.join(f'{term} {weight:.3g}' for term, weight in weights.items())}.")
    for name, who in (("taught", "taught policy"), ("teacher", "teacher")):
        if own := figures.get(name):
            error = f"an error of {1e3 * own['rms_error']:.3g} {rig.robot.error_unit}"
            lines.append(
                f"The {who} finished {own['finished']:.0%} of its courses, with {error}; cost {own['cost']:.3g}."
            )
    return lines


def episode_line(rig: Rig, episode: Episode, update: Update) -> str:
    """Return what happened in an episode and after it."""
    if episode.source:
        return f"Logs up to episode {episode.number}. {update.outcome}"
    result = f"error {1e3 * rig.rms_error(episode):.3g} {rig.robot.error_unit}"
    if rig.goal is not None:
        result = (
            "goal reached" if succeeded(rig, episode.streams["state"], episode.streams["desired"]) else "goal missed"
        )
    parts = [result, *happened(episode), f"policy's share {episode.streams['trust'].max():.0%}"]
    parts = [lesson_name(episode), *parts[:-1]] if episode.lesson else parts
    return f"Episode {episode.number}: {', '.join(parts)}. {update.outcome}"
