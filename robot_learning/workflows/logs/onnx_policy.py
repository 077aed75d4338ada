"""The tracking policy as an ONNX model: the learned model's feed-forward, the network, and the effort limits."""

import json
from typing import Any

import casadi as ca
import numpy as np
import onnx

from robot_learning import __version__
from robot_learning.arrays import Array
from robot_learning.control.policy import LARGEST_OBSERVATION, feedback
from robot_learning.control.rig import Rig, Tracking
from robot_learning.errors import InputError
from robot_learning.records.version import Version
from robot_learning.workflows.logs.onnx_graph import DOUBLE, FLOAT, Graph, Tensor

OPSET, IR_VERSION = 17, 8
NO_GUARD = (
    "The guard is not in it: no Lyapunov filter, no limit on position, speed or the command's rate, and no stop. "
    "Nor are the estimator and the planner that make the observation."
)


def layout(rig: Rig) -> list[dict[str, Any]]:
    """Return the observation's parts, in order."""
    robot, first, parts = rig.robot, 0, []
    equations = [*robot.coordinates, *robot.inputs * robot.lags]
    for name, meaning, entries in (
        ("state", "Estimated, at the time when this command will begin to act: `delay` from now.", robot.state_names),
        (
            "reference",
            "Where the robot should be then. It must be a motion that the robot can make.",
            robot.state_names,
        ),
        ("next reference", "The same, `period` later.", robot.state_names),
        ("disturbance", "The force that the model lacks in each equation. Zero without an observer.", equations),
        ("added inertia", "Likewise, and never negative.", equations),
    ):
        parts.append({"name": name, "first": first, "entries": list(entries), "meaning": meaning})
        first += len(entries)
    return parts


def _tracking(rig: Rig, version: Version, rows: Tensor) -> Tracking:
    """Return the outputs of the feed-forward's kernel, with the version's weights built in."""
    observation, n = ca.SX.sym("observation", rows.shape[1]), rig.robot.state_size
    parts = ca.vertsplit(observation, [0, n, 2 * n, 3 * n, rows.shape[1]])
    outputs = rig.dynamics.feedforward.function(*parts, ca.SX(rig.timing), ca.SX(rig.model(version).weights))
    wanted = {name: ca.densify(own) for name, own in zip(Tracking._fields, outputs, strict=True)}
    wanted |= dict.fromkeys(("context", "response"), ca.SX.zeros(1))
    function = ca.Function("tracking", [observation], list(wanted.values()), {"cse": True})
    tensors: list[Any] = rows.graph.apply(function, rows)
    return Tracking(*tensors)


def _saturated(g: Graph, feedforward: str, correction: str, limit: Array) -> str:
    """As `envelope.saturate`; and zero for what is not a number."""
    whole = g("Add", feedforward, correction)
    cut = g("And", g("Greater", g("Abs", whole), limit), g("LessOrEqual", g("Abs", feedforward), limit))
    shares = g("Where", cut, g("Div", g("Sub", g("Mul", g("Sign", whole), limit), feedforward), correction), 1.0)
    command = g("Add", feedforward, g("Mul", g("ReduceMin", shares, axes=[1]), correction))
    return g("Where", g("Equal", command, command), g("Min", g("Max", command, -limit), limit), 0.0)


def onnx_policy(rig: Rig, version: Version) -> bytes:
    """Return the model, from floats `observation` (batch, n) to floats `command` (batch, m)."""
    if "clf_trust" in version.policy:
        raise InputError("DaCLyF's policy solves a programme at each step, which is not exported. Use `dpi`.")
    g, robot, size = Graph(), rig.robot, 3 * rig.robot.state_size + len(rig.calm)
    least = np.repeat([-LARGEST_OBSERVATION, 0.0], [size - robot.rate_size, robot.rate_size])
    rows = g("Max", g("Min", g("Cast", "observation", to=DOUBLE), LARGEST_OBSERVATION), least)
    along: Any = _tracking(rig, version, Tensor(g, rows, (1, size)))
    demand = along.demand.reshape(1, robot.input_size, robot.rate_size)
    correction = feedback(version.policy, along.features, along.error, demand, Tensor.tanh)
    limit = robot.limits.input.clip(max=float(np.finfo(np.float32).max))
    g("Cast", _saturated(g, along.feedforward.name, correction.name, limit), to=FLOAT, output="command")
    ends = [
        [onnx.helper.make_tensor_value_info(name, FLOAT, ["batch", width])]
        for name, width in (("observation", size), ("command", robot.input_size))
    ]
    model = onnx.helper.make_model(
        onnx.helper.make_graph(g.nodes, "policy", ends[0], ends[1], list(g.constants.values())),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="robot_learning",
        producer_version=__version__,
        model_version=version.number,
        doc_string=f"A tracking policy that was learned on a {version.origin} robot. {NO_GUARD}",
    )
    facts = {"observation": layout(rig), "command": robot.inputs, "period": rig.dt, "delay": version.delay}
    onnx.helper.set_model_props(model, {name: json.dumps(own) for name, own in facts.items()})
    return bytes(model.SerializeToString())
