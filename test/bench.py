"""Rigs for trying the guard."""

import numpy as np

from robot_learning.control.loop import Loop
from robot_learning.records.messages import Controller
from robot_learning.simulation.plants import build_plant
from robot_learning.tasks.build import build_task
from robot_learning.workflows.trials import measurer


class Bench:
    """A loop on a simulated plant, in which messages to the guard can be dropped."""

    def __init__(self, rig, version, seed, trust=1.0, reference=None):
        self.rig, self.loop, self.plant = rig, Loop(rig, version), build_plant(rig.setup, rig.robot, seed)
        self.guard, self.steps, self.dropped = self.loop.guard, [], ()
        reference = reference or build_task(rig).draw(np.random.default_rng(0), rig.model(version).weights)
        self.plant.reset(reference.states[0], np.random.default_rng(0))
        self.loop.expert.follow(reference, trust)
        hear = self.guard.hear
        self.guard.hear = lambda message: isinstance(message, self.dropped) or hear(message)
        self.measure = measurer(rig, self.loop, self.plant, np.random.default_rng(0))
        self.hearers, self.truth, self.braked = [], [], False

    def run(self, seconds, push=0.0):
        first = len(self.steps)
        for tick in range(first, first + round(seconds / self.rig.dt)):
            self.truth.append(self.plant.true_state())
            self.steps.append(self.loop.step(tick * self.rig.dt, self.measure(tick * self.rig.dt)))
            if not self.braked:
                self.plant.step(self.steps[-1].sent + push)
            for hear in self.hearers:
                hear(self.steps[-1])
        return self.steps[first:]

    def brake(self):
        """A vendor's protective stop: the robot stands, whatever is sent."""
        state, robot = self.plant.true_state().copy(), self.rig.robot
        state[robot.pose_size : robot.measured_size] = 0
        self.plant.reset(state, np.random.default_rng(1))
        self.braked = True

    def assert_held(self):
        self.run(1.5)
        poses = np.array([step.state[: self.rig.robot.pose_size] for step in self.run(2.0)])
        assert np.ptp(poses, axis=0).max() < 0.02
        assert self.steps[-1].controller == Controller.HOLD
        self.assert_limits_kept()

    def assert_limits_kept(self):
        limits, sent = self.rig.robot.limits, np.array([step.sent for step in self.steps])
        assert not limits.violated(np.array([step.state for step in self.steps])).any()
        assert (np.abs(sent) <= limits.input).all()
        assert (np.abs(np.diff(sent, axis=0)) <= limits.input_rate * self.rig.dt + 1e-9).all()


class Hostile:
    def __init__(self, run, change):
        self.policy, self.change = run.policy, change

    def propose(self, estimate, law):
        proposal = self.policy.propose(estimate, law)
        return proposal._replace(command=self.change(proposal.command))
