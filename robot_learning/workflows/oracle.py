"""The model with the simulator's true parameters. It is a yardstick; no learner sees it."""

import numpy as np

from robot_learning.control.rig import Rig
from robot_learning.robots.arm import Arm
from robot_learning.robots.model import Model, Sensing
from robot_learning.robots.rigid_body import inertia_numbers
from robot_learning.simulation.arm_draw import ArmDraw
from robot_learning.simulation.bullet import substeps


def oracle_model(rig: Rig, draw: ArmDraw) -> Model | None:
    """Return the true model, or None if the model's terms cannot express the plant."""
    arm = rig.robot
    if not isinstance(arm, Arm) or (draw.saturating and draw.wave_amplitude.any()):
        return None
    weights = arm.parameters.nominal.copy()
    p, tool = arm.parameters.named(weights), arm.tree.links[arm.mechanism.tool]
    if tool.body >= 0:
        p["inertia"][tool.body] += inertia_numbers(draw.payload, tool.rotation, tool.translation)
    p["rotor_inertia"][:], p["motor_gain"][:] = draw.rotor_inertia, draw.motor_gain
    p["damping"] += draw.damping
    p["friction"] += draw.friction
    p["residual_frequency"][:, 0] = draw.wave_frequency * arm.residual_units
    p["residual_amplitude"][:, 0] = (draw.wave_amplitude * [np.cos(draw.wave_phase), np.sin(draw.wave_phase)]).T
    # PyBullet's semi-implicit Euler puts its positions half a substep ahead of its velocities.
    lag, sim, ones = rig.dt / substeps(rig.dt) / 2, rig.config.sim, np.ones(arm.pose_size)
    sensing = Sensing(lag, ones * sim.position_noise, ones * sim.velocity_noise)
    return Model(rig.dynamics, weights, draw.delay_steps * rig.dt - lag, sensing)
