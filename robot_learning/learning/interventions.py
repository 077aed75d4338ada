"""Expert Intervention Learning (Spencer, Choudhury, Barnes, Schmittle, Chiang, Ramadge and Srinivasa, 2020).

The paper's Q(s, a) is here the cost of the place that the motion a leads to, so the expert can plan with it.

- Good: where the robot went by itself and nobody objected, or a person led it, the cost is low.
- Bad: where it was going when it was taken over or stopped, the cost is high.
- Corrected: the person's way costs less, by a margin, than the robot's own and than others beside that.
- Preferred: the better of two episodes costs less in all.

The cost is linear in its heights and each of these is a squared hinge, so the fit is convex.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy.optimize
from scipy.spatial import KDTree

from robot_learning.arrays import Array, travelled
from robot_learning.control.aversion import GOOD, Aversion
from robot_learning.control.rig import Rig
from robot_learning.records.episode import Episode
from robot_learning.records.messages import Controller, Fault
from robot_learning.records.opinions import Opinions

REACTION, EARLY = 0.7, 0.3
"""The robot's steps are bad for this long [s] before a takeover; by this share of the detour that followed."""
MOST_OBJECTIONS, FORGETTING, LEAST_VOTE = 40, 0.7, 0.3
"""The latest are used. Each counts for this share of the next, and in the fit for at least the last."""
LEAST_DETOUR, SAMPLES, WIDTH = 0.2, 10, 0.55
"""A detour is at least this share of the tube; its points; and the Gaussians' width, over its size."""
BESIDE = (-1.0, -0.5, 0.0, 0.4)
"""The other ways, as shares of the step from the robot's way to the person's."""
UNOPPOSED, PRAISED, PREFERRED, RIDGE = 0.3, 3.0, 3.0, 1e-3
"""Weights, where one takeover has 1: of all unopposed steps together, of a good episode's, of a preference."""
MARGIN, SPACING = 0.1, 0.05
"""By which a preferred episode's cost over time is lower, and between the steps that are used [s]."""


class Objection(NamedTuple):
    """Places that the robot was going to, and the steps [m] from each to where a person led it; zero for a stop."""

    places: Array
    steps: Array


def has_evidence(episode: Episode) -> bool:
    return not episode.lesson and (bool(episode.takeovers) or episode.fault == Fault.STOP_BUTTON)


def _stop(rig: Rig, state: Array) -> Objection:
    places = rig.places(rig.dynamics.drift(state, np.linspace(-0.3, 0.3, 4)[:, None])[0])[0]
    return Objection(places, 0 * places)


def _spread(places: Array, count: int) -> np.ndarray:
    """Return rows that are evenly spaced along the places."""
    lengths = travelled(places)
    return np.unique(np.searchsorted(lengths, np.linspace(0, lengths[-1], count)))


def _led(rig: Rig, episode: Episode, takeover: slice) -> Array:
    """Return where a person steered. With centred sticks the robot only runs out."""
    streams = episode.streams
    return rig.places(streams["state"][takeover][(streams.get("motion", streams["sent"])[takeover] != 0).any(axis=1)])[
        0
    ]


def _detour(rig: Rig, episode: Episode, takeover: slice) -> Objection | None:
    streams, went = episode.streams, _led(rig, episode, takeover)
    if not len(went):
        return None
    until = takeover.stop + int(np.argmax(np.r_[episode.own[takeover.stop :], True]))
    meant = rig.places(streams["desired"][takeover.start : until])[0]
    meant = meant[: np.linalg.norm(meant - went[-1], axis=1).argmin() + 1]  # The rest was still to come.
    meant = meant[_spread(meant, SAMPLES)]
    steps = went[KDTree(went).query(meant)[1]] - meant
    sizes = np.linalg.norm(steps, axis=1)
    if sizes.max() < LEAST_DETOUR * rig.config.control.tube:
        return None
    # The robot should have begun to leave its way before the person had to, and further than their first instants show.
    first = int(np.argmax(sizes >= EARLY * sizes.max()))
    before = rig.places(streams["state"][max(takeover.start - round(REACTION / rig.dt), 0) : takeover.start + 1])[0]
    before = np.vstack([before[_spread(before, 3)], meant[:first] + steps[:first]])
    early, kept = np.tile(EARLY * steps[sizes.argmax()], (len(before), 1)), sizes >= EARLY * sizes.max()
    return Objection(np.vstack([before, meant[kept]]), np.vstack([early, steps[kept]]))


def objections(rig: Rig, episode: Episode) -> Iterator[Objection]:
    """Yield one for each takeover, and for the stop button. A takeover that shows no other way is a stop."""
    for takeover in episode.takeovers:
        yield _detour(rig, episode, takeover) or _stop(rig, episode.streams["state"][takeover.start])
    if episode.fault == Fault.STOP_BUTTON and episode.own[-2:].all():
        yield _stop(rig, episode.streams["state"][-1])


def _basis(rig: Rig, found: Sequence[Objection], votes: Array) -> Aversion:
    """Return Gaussians on and beyond each way that was left."""
    parts = []
    for (places, steps), vote in zip(found, votes, strict=True):
        size = float(np.linalg.norm(steps, axis=1).max())
        along = np.median(np.linalg.norm(np.diff(places, axis=0), axis=1)) if size else rig.config.control.tube
        centres, shown = (np.vstack([places, places - 0.8 * steps]), len(places)) if size else (places, 0)
        widths = np.full(len(centres), max(WIDTH * size, 0.7 * along))
        parts.append((centres, widths, 0 * widths, places[:shown], (places + steps)[:shown], np.full(shown, vote)))
    return Aversion(*map(np.concatenate, zip(*parts, strict=True)))


def _accepted(rig: Rig, episode: Episode) -> np.ndarray:
    """Return which steps the robot made by itself, and not just before an objection."""
    accepted, window = (
        np.isin(episode.streams["controller"], (Controller.EXPERT, Controller.POLICY)),
        round(REACTION / rig.dt),
    )
    for end in [one.start for one in episode.takeovers] + [len(accepted)] * bool(episode.fault):
        accepted[max(end - window, 0) : end] = False
    return accepted


def learn_aversion(rig: Rig, episodes: Mapping[int, Episode], opinions: Opinions) -> Aversion | None:
    """Return the cost that best explains these episodes; None if nobody objected in any."""
    found = [one for episode in episodes.values() if has_evidence(episode) for one in objections(rig, episode)]
    found = found[-MOST_OBJECTIONS:]
    if not found:
        return None
    votes = np.geomspace(FORGETTING ** (len(found) - 1), 1, len(found))
    basis, every = _basis(rig, found, votes), max(round(SPACING / rig.dt), 1)
    hinges: list[tuple[Array, Array | float, float]] = []
    """Rows·heights should be at least the bounds, with this weight in all."""
    for (places, steps), vote in zip(found, votes.clip(LEAST_VOTE), strict=True):
        sizes = np.linalg.norm(steps, axis=1)
        shares = sizes / sizes.max() if sizes.any() else 1.0
        hinges.append((basis.features(places), shares, vote))
        if sizes.any():
            hinges.append((-(led := basis.features(places + steps)), -GOOD, vote))
            for share in BESIDE:
                hinges.append(
                    (basis.features(places + share * steps) - led, 0.7 * min(1 - share, 1) * shares, vote / 4)
                )
    totals = {}
    for number, episode in episodes.items():
        features = basis.features(rig.places(episode.streams["state"][::every])[0])
        totals[number] = SPACING * features.sum(axis=0)
        near = features[_accepted(rig, episode)[::every] & (features.max(axis=1) > 0.05)]
        if len(near) and number not in opinions.bad:
            hinges.append((-near, -GOOD, PRAISED if number in opinions.good else UNOPPOSED / len(episodes)))
    pairs = [*itertools.product(opinions.good, opinions.bad), *opinions.preferred]
    hinges += [((totals[b] - totals[a])[None], MARGIN, PREFERRED) for a, b in pairs if a in totals and b in totals]
    rows = np.vstack([own for own, _, _ in hinges])
    bounds = np.concatenate([np.broadcast_to(bound, len(own)) for own, bound, _ in hinges])
    weights = np.concatenate([np.full(len(own), weight / len(own)) for own, _, weight in hinges])

    def loss(heights: Array) -> tuple[float, Array]:
        short = np.maximum(bounds - rows @ heights, 0)
        return (weights @ short**2 + RIDGE * heights @ heights) / 2, RIDGE * heights - (weights * short) @ rows

    heights = scipy.optimize.minimize(loss, basis.heights, jac=True, bounds=[(0, None)] * len(basis.heights)).x
    used = heights > 1e-3
    return Aversion(basis.centres[used], basis.widths[used], heights[used], *basis[3:]) if used.any() else None
