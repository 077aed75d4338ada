"""The scripted operator's eyes and hands.

It knows the task's way, and not what the robot has been taught. It sees the robot 300 ms late, guesses from
its drift beside that way where it is going, and takes over at the last moment. Its hand is unsteady.
"""

import copy
import math
from collections import deque

import numpy as np

from robot_learning.arrays import Array
from robot_learning.control.lesson import Lesson
from robot_learning.control.recorder import Recorder
from robot_learning.control.rig import Rig
from robot_learning.control.style import styled_move
from robot_learning.records.messages import Hand, Wish
from robot_learning.robots.car import Car
from robot_learning.robots.pilots import ArmPilot
from robot_learning.workflows.scripted.wishes import AIM, HABITS, Way, Wishes

REACTION, GLANCE, GLANCES = 0.3, 0.04, 6
"""Its delay, and the time between two looks [s]; and from how many of them it judges a speed."""
ANTICIPATION = 0.4
"""It allows for its own delay and the robot's as this much [s]."""
TREMOR, TWITCH, EYESIGHT = 0.1, (0.1, 0.3), 0.05
"""The sticks' noise as a share of their range; how long each error lasts [s]; the eye's, as a share of the radius."""
LONGEST_TAKEOVER, STRAYING = 10.0, 2.0
"""It lets go after this long [s], and under HG-DAgger minds a robot that will be this many radii off the way."""


class ScriptedOperator:
    """For one episode. Call `wish` once in each control step."""

    def __init__(self, rig: Rig, recorder: Recorder, wishes: Wishes, rng: np.random.Generator) -> None:
        self._rig, self._recorder, self._wishes, self._rng = rig, recorder, wishes, rng
        self._habits, self._section = HABITS[rig.config.robot.kind], rig.config.teleop
        self._seen: deque[Array] = deque(maxlen=round(REACTION / rig.dt) + 1)
        self._glances: deque[Array] = deque(maxlen=GLANCES)
        self._way: Way | None = None
        self._until: int | None = None
        """While it has the robot, the point of the way at which it lets go."""
        self._move: Array | None = None
        self._wish, self._ticks, self._at = Wish(enabled=1, pad=1), 0, 0
        self._time = self._began = self._twitch_at = 0.0
        self._tremor, self._commands = np.zeros(0), deque[Array](maxlen=round(ANTICIPATION / GLANCE))
        self._feel = copy.copy(rig.pilot)
        self._feel.adopt({"friction": np.ones(1)})

    def wish(self, state: Array) -> Wish:
        """Take the true state."""
        self._seen.append(state)
        self._ticks += 1
        if self._recorder.activity and not self._ticks % max(round(GLANCE / self._rig.dt), 1):
            self._time = self._ticks * self._rig.dt
            self._wish = self._glance(self._seen[0])._replace(enabled=1, pad=1)
        return self._wish

    def _guess(self, way: Way, place: Array) -> Array:
        """Return the places from the moment that it sees on."""
        self._at += int(np.linalg.norm(way.points[self._at : self._at + 2 * AIM] - place, axis=1).argmin())
        self._glances.append(np.r_[self._at, way.sides[self._at] @ (place - way.points[self._at])])
        times = np.linspace(0, REACTION + self._habits.foresight, 40)[:, None]
        rates = (self._glances[-1] - self._glances[0]) / ((GLANCES - 1) * GLANCE)
        ahead = self._glances[-1] + times * rates
        ahead[:, 1:] += EYESIGHT * self._wishes.radius * self._rng.standard_normal(2)
        rows = ahead[:, 0].astype(int).clip(0, len(way.points) - 1)
        return way.points[rows] + np.einsum("ks,ksx->kx", ahead[:, 1:], way.sides[rows])

    def _glance(self, state: Array) -> Wish:
        rig, activity, method = self._rig, self._recorder.activity, self._rig.config.teaching.method
        lesson = activity if isinstance(activity, Lesson) else None
        course, showing = lesson.course if lesson else None, bool(lesson and lesson.by_hand)
        if course and len(course.states) == 1:
            return self._reach(state, course.states[0]) if showing else Wish()
        if not self._way:
            states = course.states[: course.last] if course else self._recorder.unbent
            self._way = Way(rig.places(states)[0], self._habits)
            self._wanted, self._until = self._way.points, len(self._way.points) if showing else None
        way, ahead = self._way, self._guess(self._way, rig.places(state)[0])
        minding = method in ("eil", "none") or (method == "hg_dagger" and lesson and not lesson.demonstration)
        if self._until is None and minding and self._time > self._began + REACTION:
            wanted, behind = way.round_the_ball(self._wishes, self._at)
            astray = lesson and np.linalg.norm(wanted - ahead[20], axis=1).min() > STRAYING * self._wishes.radius
            if (intruding := self._wishes.intrusion(ahead) > 0 and behind > self._at) or astray:
                self._wanted, self._until, self._began = wanted, behind if intruding else self._at + 3 * AIM, self._time
        if self._until is None:
            return Wish()
        now, place = self._foresee(state)
        at = self._at + int(np.linalg.norm(self._wanted[self._at : self._at + 3 * AIM] - place, axis=1).argmin())
        if at >= min(self._until, len(way.points) - AIM) or (
            self._time > self._began + LONGEST_TAKEOVER and not showing
        ):
            self._until, self._began = None, self._time
            self._commands.clear()
            return Wish()
        return self._pursue(now, self._wanted[at + AIM] - place)

    def _foresee(self, state: Array) -> tuple[Array, Array]:
        """Return the state and the place in which its next command will act, knowing those that it has given."""
        rig, given = self._rig, list(self._commands)
        unsteered = GLANCE * ((self._commands.maxlen or 0) - len(given))
        if not isinstance(rig.robot, Car):
            state = rig.dynamics.drift(state, np.array([unsteered]))[0]
            return state, rig.places(state)[0] + GLANCE * np.sum(given, axis=0)
        memory = rig.pilot.seize(state[None], np.zeros((1, len(state))))
        for motion in [rig.pilot.motion(state[None])[0]] * round(unsteered / GLANCE) + given:
            memory = self._feel.advance(memory, motion[None], GLANCE)
        return rig.pilot.states(memory)[0], np.r_[memory[0, :2], 0]

    def _unsteady(self, motion: Array, full: Array) -> Array:
        if self._time >= self._twitch_at:
            self._twitch_at = self._time + self._rng.uniform(*TWITCH)
            self._tremor = self._rng.normal(0, TREMOR, len(motion))
        return (motion + full * self._tremor).clip(-full, full)

    def _pursue(self, state: Array, towards: Array) -> Wish:
        """Steer for a point that is this far from the robot."""
        robot, pilot, speed = self._rig.robot, self._rig.pilot, self._section.speed
        velocity = 0.9 * speed * towards / np.linalg.norm(towards)
        self._commands.append(velocity)
        if isinstance(pilot, ArmPilot):
            return Wish(Hand.STICKS, twist=np.r_[self._unsteady(velocity, np.full(3, speed)), np.zeros(3)])
        if isinstance(robot, Car):
            curvature = 2 * math.sin(math.atan2(towards[1], towards[0]) - state[2]) / np.linalg.norm(towards)
            motion, full = np.array([0.9 * speed, math.atan(robot.wheelbase * curvature)]), [speed, pilot.most[1]]
            self._commands[-1] = motion
        else:
            state[7:10], state[12] = velocity, 0
            motion, full = pilot.motion(state[None])[0], [speed, speed, speed, self._section.turn_rate]
        return Wish(Hand.STICKS, motion=self._unsteady(motion, np.array(full)))

    def _reach(self, state: Array, goal: Array) -> Wish:
        """Make the move that is best for its own style, and correct it by what it sees."""
        rig, n = self._rig, len(self._rig.robot.coordinates)
        if self._move is None:
            limits = rig.pilot.most, 0.7 * rig.robot.limits.acceleration
            self._move, self._began = styled_move(self._wishes.style, (state - goal)[:n], GLANCE, *limits), self._time
        if (step := (self._time - self._began) / GLANCE) > len(self._move) + 0.5 / GLANCE:
            return Wish()
        rows = np.round(step + np.array([-REACTION, rig.pilot.lag, rig.pilot.lag + GLANCE]) / GLANCE).astype(int)
        late, now, following = self._move.take(rows, axis=0, mode="clip")
        planned = (following - now) / GLANCE * (1 + self._unsteady(np.zeros(n), np.ones(n)))
        return Wish(Hand.STICKS, motion=planned + late + (goal - state)[:n])
