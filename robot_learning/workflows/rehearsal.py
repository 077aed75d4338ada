"""The robot's whole side on a simulated plant, with its sensors and perhaps a scripted operator."""

from robot_learning.arrays import Array
from robot_learning.control.course import decision_steps
from robot_learning.control.features import image_features, scan_features
from robot_learning.control.loop import Loop
from robot_learning.control.recorder import Recorder
from robot_learning.control.rig import Rig
from robot_learning.control.task import Task
from robot_learning.records.messages import Step, Wish
from robot_learning.records.plant import Plant
from robot_learning.records.seeds import Stream, generator
from robot_learning.records.version import Version
from robot_learning.simulation.surroundings import BEAMS, RANGES, SWEEP, build_surroundings
from robot_learning.workflows.scripted.operator import ScriptedOperator
from robot_learning.workflows.scripted.wishes import draw_wishes
from robot_learning.workflows.trials import measurer


class Rehearsal:
    """It begins at `rest`, holding it. `seed` and `number` choose the noise."""

    def __init__(
        self, rig: Rig, task: Task, plant: Plant, version: Version, rest: Array, seed: int, number: int, operator: bool
    ) -> None:
        plant.reset(rest, generator(seed, Stream.NOISE, number))
        self._rig, self._task, self.plant, self.loop, self.ticks = rig, task, plant, Loop(rig, version), 0
        self.loop.expert.stay(rest)
        task.style = version.taught.get("style")
        self.recorder = Recorder(rig, self.loop.expert, task, self.loop.guard.stop)
        self._measure = measurer(rig, self.loop, plant, generator(seed, Stream.SENSORS, 0, number))
        self._surroundings = build_surroundings(rig.setup, task.scenery, generator(seed, Stream.SENSORS, 1, number))
        rng, self.operator = generator(seed, Stream.OPERATOR, number), None
        if operator:
            self.operator = ScriptedOperator(rig, self.recorder, draw_wishes(rig, task, seed), rng)
        self.wish = Wish(enabled=1)
        """The pad's, where no scripted operator has it."""

    def adopt(self, version: Version) -> None:
        self.loop.adopt(version)
        self._task.style = version.taught.get("style")

    def _look(self, stamp: float, pose: Array) -> None:
        assert self._surroundings
        for sensor in self._rig.config.teaching.sensors:
            seen, beams = self._surroundings.see(sensor, pose), (-SWEEP / 2, SWEEP / (BEAMS - 1), *RANGES)
            features = scan_features(seen, *beams) if sensor == "scan" else image_features(seen)
            self.loop.perception.features.hear(sensor, stamp, features)

    def step(self) -> Step:
        """Let one control period pass."""
        loop, stamp, truth = self.loop, self.ticks * self._rig.dt, self.plant.true_state()
        if self._surroundings and not self.ticks % decision_steps(self._rig):
            self._look(stamp, truth)
        if self.operator:
            self.wish = self.operator.wish(truth)
        loop.guard.hear_wish(self.wish)
        step = loop.step(stamp, self._measure(stamp))
        self.plant.step(step.sent)
        self.recorder.hear(step)
        self.ticks += 1
        return step
