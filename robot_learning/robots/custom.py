"""A robot given by its accelerations: a user's own, named in the config as `module:Class`."""

import hashlib
import importlib
import sys
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import casadi as ca
import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.loading import Setup, suggest
from robot_learning.errors import InputError
from robot_learning.files import cache_folder, write_atomically
from robot_learning.kernels.kernel import Kernel
from robot_learning.robots.base import Limits, Timing, affine
from robot_learning.robots.given import input_rates, narrowed, own_parameters
from robot_learning.robots.jointed import Jointed
from robot_learning.robots.parameters import Block, Cone

Range = tuple[float, float]


def import_name(name: str, folders: Sequence[Path]) -> Any:
    """Return what `module:name` names, from Python's path or else from these folders."""
    module, _, attribute = name.partition(":")
    if not all(part.isidentifier() for part in (*module.split("."), attribute)):
        raise InputError(f"`{name}` is not of the form module:name.")
    sys.path += [place for folder in folders if (place := str(folder.resolve())) not in sys.path]
    importlib.invalidate_caches()
    remedy = "Run from the folder that holds it, or add that to PYTHONPATH."
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"`{name}`: there is no module `{error.name}`. {remedy}") from error
    if getattr(found, "__file__", "") is None:  # Only a folder of that name.
        raise InputError(f"`{name}`: there is no module `{module}`. {remedy}")
    if not hasattr(found, attribute):
        public = [own for own in vars(found) if not own.startswith("_")]
        raise InputError(f"`{name}`: {found.__file__} has no `{attribute}`. {suggest(attribute, public)}")
    return getattr(found, attribute)


class CustomRobot(Jointed):
    """Subclass this: set the class attributes, and write `acceleration` with CasADi."""

    joints: ClassVar[dict[str, Range]]
    """Each coordinate's range [rad, or m]. An infinite range is a continuous joint."""
    motors: ClassVar[dict[str, float]]
    """Each input's limit."""
    guesses: ClassVar[dict[str, Range]]
    """Each parameter's value, and the standard deviation of that guess; with zero it is never fitted."""
    follows: ClassVar[Sequence[str]]
    """The joints that follow the reference. The others rest at `task.home`."""
    lengths: ClassVar[Sequence[str]] = ()
    """The joints that are in metres."""
    largest_wave = 1.0
    top_speed, top_acceleration = 3.0, 3.0
    """Of every joint [1/s, 1/s²], unless the config gives less."""

    @abstractmethod
    def acceleration(self, q: ca.SX, v: ca.SX, u: ca.SX, p: Mapping[str, ca.SX]) -> ca.SX:
        """Return the joints' accelerations, affine in `u`, for the parameters `p` by name."""

    def __init__(self, setup: Setup) -> None:
        self._check_attributes(setup)
        self.coordinates, self.inputs = tuple(self.joints), tuple(self.motors)
        n = self.pose_size = self.rate_size = len(self.joints)
        self.tracked = [self.coordinates.index(name) for name in self.follows]
        self.units = tuple("m" if name in self.lengths else "rad" for name in self.coordinates)
        given = [own or (-np.inf, np.inf) for own in setup.per_joint("limits.position", self.coordinates)]
        position = np.clip(np.array(list(self.joints.values()), float).T, *np.transpose(given))
        bounded = np.isfinite(position).all(axis=0)
        self.wraps = ~bounded & (np.array(self.units) == "rad")
        span = np.where(bounded, position, [[-np.pi], [np.pi]])
        units = np.where(np.array(self.units) == "m", (span[1] - span[0]) / 4, 1.0)
        self.residual_units, self.force_scale = np.r_[units, 2 * units], 10 * units
        speed = narrowed(setup, "limits.velocity", self.coordinates, [self.top_speed] * n)
        effort = narrowed(setup, "limits.effort", self.inputs, list(self.motors.values()))
        self.limits = Limits(
            lower=np.r_[position[0], -speed],
            upper=np.r_[position[1], speed],
            acceleration=narrowed(setup, "limits.acceleration", self.coordinates, [self.top_acceleration] * n),
            input=effort,
            input_rate=input_rates(setup, self.inputs, effort / 0.02),
        )
        blocks = own_parameters(setup, {name: Block.of(*guess) for name, guess in self.guesses.items()}, ())
        # A value that is two deviations above zero is taken to be positive, as a mass is.
        positive = [name for name, block in blocks.items() if block.nominal[0] >= 2 * block.spread[0] > 0]
        self.declare(blocks, [Cone.above(name, 0, blocks[name].nominal[0] / 20) for name in positive])
        self.equations = self._compile(setup)
        """(q, v, u; parameters) → accelerations."""
        self.home = self.pose_of(setup, "task.home", self.rest(span), position)
        self.plan_for(setup)

    def rest(self, span: Array) -> Array:
        """Return the default home."""
        return span.mean(axis=0)

    def _check_attributes(self, setup: Setup) -> None:
        name = type(self).__name__
        for attribute in ("joints", "motors", "guesses", "follows"):
            if not getattr(self, attribute, None):
                raise setup.error("robot.kind", f"`{name}` has no `{attribute}`. docs/robots.md has an example.")
        for joint in (*self.follows, *self.lengths):
            if joint not in self.joints:
                raise setup.error("robot.kind", f"`{name}` has no joint `{joint}`. {suggest(joint, self.joints)}")
        if len(self.follows) > len(self.motors):
            raise setup.error("robot.kind", f"`{name}` follows more joints than it has motors. List fewer.")
        if not all(lower < upper for lower, upper in self.joints.values()) or not min(self.motors.values()) > 0:
            raise setup.error("robot.kind", f"`{name}` needs each joint's lower end first, and positive motor limits.")

    def _compile(self, setup: Setup) -> Kernel:
        n, name = self.pose_size, f"`{type(self).__name__}.acceleration`"
        symbols = [ca.SX.sym("s", size) for size in (n, n, self.input_size, len(self.guesses))]
        q, v, u, values = symbols
        result = self.acceleration(q, v, u, dict(zip(self.guesses, ca.vertsplit(values), strict=True)))
        if not isinstance(result, ca.SX) or result.shape != (n, 1):
            raise setup.error("robot.kind", f"{name} must return `casadi.vertcat` of one entry for each joint.")
        if ca.depends_on(ca.jacobian(result, u), u) or not ca.depends_on(result, u):
            raise setup.error("robot.kind", f"{name} must be affine in u. Make the input a force or a torque.")
        if not set(map(str, ca.symvar(result))) <= set(map(str, ca.symvar(ca.vertcat(*symbols)))):
            raise setup.error("robot.kind", f"{name} uses symbols of its own. Use only its arguments.")
        equations = Kernel(symbols[:3], [values], [result], 2)
        probes = [0.3 * np.cos(np.arange(symbol.numel()) + k) for k, symbol in enumerate(symbols[:3])]
        probed = equations(*probes, self.parameters.nominal[: len(self.guesses)])[0]
        if not np.isfinite(probed).all():
            raise setup.error("robot.kind", f"{name} is not finite near zero. Use CasADi's functions, not `math`'s.")
        # A change to the class changes what stored weights mean.
        facts = self.coordinates, self.inputs, list(self.guesses), [f"{value:.7g}" for value in probed.ravel()]
        self.fingerprint = hashlib.sha256(repr(facts).encode()).hexdigest()[:8]
        return equations

    @property
    def settling(self) -> list[int]:
        return [i for i in range(self.pose_size) if i not in self.tracked]

    def imbalance(self, x: ca.SX, a: ca.SX, u: ca.SX, sliding: ca.SX, p: Mapping[str, ca.SX], step: Timing) -> ca.SX:
        q, v = x[: self.pose_size], x[self.pose_size :]
        return affine(a - self.acceleration(q, v + step.lead * a, u, p), a)

    def describe(self, p: Mapping[str, Array]) -> dict[str, float | list[float]]:
        return {f"{name} []": float(p[name][0]) for name, (_, spread) in self.guesses.items() if spread}


def load_custom(setup: Setup) -> CustomRobot:
    """Return the robot of the class that the config names.

    Code is never taken from a run folder, nor from a place that one names. So that a run opens from
    anywhere, this user's cache remembers where the class was last found for a config.
    """
    kind, stored = setup.config.robot.kind, (setup.path.parent / "run.json").exists()
    note = cache_folder() / f"{hashlib.sha256(kind.encode()).hexdigest()}.class"
    folders = [] if (Path() / "run.json").exists() else [Path()]
    folders += [Path(note.read_text())] if stored and note.exists() else []
    try:
        found = import_name(kind, folders if stored else [setup.path.parent, *folders])
    except InputError as error:
        raise setup.error("robot.kind", str(error)) from error
    if not (isinstance(found, type) and issubclass(found, CustomRobot)) or found.__abstractmethods__:
        raise setup.error("robot.kind", "must name a subclass of `robot_learning.CustomRobot` with `acceleration`.")
    if not stored:
        name = kind.partition(":")[0]
        source = Path(sys.modules[name].__file__ or ".").resolve()
        write_atomically(note, str(source.parents[name.count(".") + (source.stem == "__init__")]).encode())
    return found(setup)
