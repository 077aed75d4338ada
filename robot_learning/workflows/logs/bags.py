"""A bag's messages on the config's topics, as a log. States go by their stamps, and commands by when they came."""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from robot_learning.arrays import Array
from robot_learning.config.wiring import Sensor
from robot_learning.control.formats import (
    ARRAY,
    SENSOR_TYPES,
    CommandFormat,
    in_frame,
    read_quantity,
    stamp_of,
    state_sensor,
)
from robot_learning.control.monitor import FULL_SPEED
from robot_learning.control.rig import Rig
from robot_learning.control.sensors import ReadingLayout
from robot_learning.errors import InputError
from robot_learning.learning.regression import UNSOUND
from robot_learning.records.episode import Origin
from robot_learning.robots.delay import applied_commands
from robot_learning.robots.vehicle import Motion, Vehicle
from robot_learning.workflows.logs.cdr import decode
from robot_learning.workflows.logs.log import MOST_NUMBERS, Log, differenced
from robot_learning.workflows.logs.storage import Bag

OLDEST_COMMAND = 0.25
"""After this long [s] without a command, our driver's controller may not be the one in charge."""


def exported_topic(origin: str, name: str) -> str:
    """Return a topic of our own bags. No driver listens to one, so playing such a bag moves nothing."""
    return f"/robot_learning/{origin}/{name}"


class _Series(NamedTuple):
    received: Array
    stamps: Array
    values: Array


class _Topic:
    """One topic's type, its reader, and what has been read."""

    def __init__(self, kind: str, read: Any) -> None:
        self.kind, self.read, self.parts = kind, read, list[_Series]()

    def series(self) -> _Series:
        whole, self.parts = _Series(*map(np.concatenate, zip(*self.parts, strict=True))), []
        if (np.diff(whole.received) >= 0).all():
            return whole
        order = np.argsort(whole.received, kind="stable")
        return _Series(*(part[order] for part in whole))


def _sensor_topic(rig: Rig, sensor: Sensor) -> _Topic:
    def read(message: Any, count: int) -> Array | None:
        if sensor.size:
            return message.data if len(message.data) == sensor.size else None
        if sensor.type != "joint_state":
            return np.vstack([read_quantity(message, sensor.type, quantity) for quantity in sensor.used])
        given = [dict(zip(message.name, getattr(message, quantity), strict=False)) for quantity in sensor.used]
        rows = [own.get(name, np.full(count, np.nan)) for own in given for name in rig.robot.coordinates]
        return np.array(rows) if set(message.name) & set(rig.robot.coordinates) else None

    return _Topic(SENSOR_TYPES[sensor.type], read)


def _command_topic(rig: Rig, form: CommandFormat) -> _Topic:
    return _Topic(form.type, lambda message, _: own if len(own := form.read(message)) == rig.robot.input_size else None)


def _read(bag: Bag, path: Path, topics: dict[str, _Topic]) -> None:
    numbers = 0
    for name, received, rows in bag.read(topics):
        topic = topics[name]
        if bag.types[name] != topic.kind:
            raise InputError(f"{path}: {name} carries {bag.types[name]}, not {topic.kind}. Check the config's `ros`.")
        try:
            for chosen, message in decode(topic.kind, rows):
                if (values := topic.read(message, len(chosen))) is not None:
                    times, numbers = 1e-9 * received[chosen], numbers + values.size
                    topic.parts.append(
                        _Series(times, stamp_of(message) if hasattr(message, "header") else times, values.T)
                    )
        except ValueError as error:
            raise InputError(f"{path}: {name}: {error}. Is the bag damaged?") from error
        if numbers > MOST_NUMBERS:
            raise InputError(f"{path}: holds over {MOST_NUMBERS:,} numbers. Import its files one at a time.")


def _joint_states(rig: Rig, series: _Series) -> _Series:
    """Joints that come in messages of their own take the first joint's stamps."""
    n = len(rig.robot.coordinates)
    if not (heard := np.isfinite(series.values[:, :n])).all():
        merged = _Series(*(part[heard[:, 0]] for part in series))
        for i in range(1, n):
            own = np.flatnonzero(heard[:, i])
            if len(own) and len(merged.stamps):
                nearest = own[np.searchsorted(series.stamps[own], merged.stamps - rig.dt / 2).clip(max=len(own) - 1)]
                near = np.abs(series.stamps[nearest] - merged.stamps) < rig.dt
                merged.values[:, i::n] = np.where(near[:, None], series.values[nearest][:, i::n], np.nan)
        series = _Series(*(part[np.isfinite(merged.values[:, :n]).all(axis=1)] for part in merged))
    if (lacking := ~np.isfinite(series.values[:, n:])).any():
        series.values[:, n:][lacking] = differenced(rig, series.stamps, series.values[:, :n])[lacking]
    return series


def _vehicle_states(robot: Vehicle, series: _Series, twist_frame: str) -> _Series:
    series = _Series(*(part[np.isfinite(series.values).all(axis=1)] for part in series))
    motions = (Motion(*np.split(row, [3, 7, 10])) for row in series.values)
    states = [robot.from_motion(in_frame(motion, twist_frame, to_body=True)) for motion in motions]
    return series._replace(values=np.reshape(states, (-1, robot.measured_size)))


def _readings(rig: Rig, all_series: list[_Series]) -> Array:
    """Return each step's record, in which a reading is at the step that its stamp is nearest to."""
    layout, pace = ReadingLayout(rig), all_series[0]
    record = np.full((len(pace.stamps), layout.size), np.nan)
    for at, sensor, own in zip(layout.stamps, rig.config.perception.sensors, all_series, strict=True):
        rows = np.c_[own.stamps, own.values]
        if sensor.size:
            record[:, at : at + rows.shape[1]] = rows[
                (np.searchsorted(own.received, pace.received, "right") - 1).clip(0)
            ]
        else:
            steps = np.searchsorted(pace.stamps, own.stamps - rig.dt / 2 * (own is not pace))
            record[steps[steps < len(record)], at : at + rows.shape[1]] = rows[steps < len(record)]
    return record


def read_bag(rig: Rig, path: Path, commanded: bool = True) -> Log:
    """Return the motion in a bag of the config's topics, or of `export`'s; unless `commanded`, its states alone."""
    bag, ros, robot, sensors = Bag(path), rig.config.ros, rig.robot, rig.config.perception.sensors
    inputs, plain = sensors or [state_sensor(rig)], state_sensor(rig).model_copy(update={"twist_frame": "body"})
    named = defaultdict[str | None, str](
        str, {n: f"/{n.lstrip('/')}" for n in vars(ros).values() if isinstance(n, str)}
    )
    topics = {f"/{sensor.topic.lstrip('/')}": _sensor_topic(rig, sensor) for sensor in inputs}
    wanted = list(topics)
    topics |= {named[name]: _command_topic(rig, CommandFormat(rig)) for name in (ros.command_topic, ros.applied_topic)}
    for name, kind in ((ros.running_topic, "Bool"), (ros.speed_scaling_topic, "Float64")):
        topics[named[name]] = _Topic(f"std_msgs/msg/{kind}", lambda message, _: message.data[None].astype(float))
    for own in get_args(Origin):
        topics[exported_topic(own, "state")] = _sensor_topic(rig, plain)
        topics[exported_topic(own, "commands")] = _command_topic(rig, CommandFormat(rig, "array"))
    _read(bag, path, topics)

    origin: Origin = "real"
    commands = (
        named[ros.applied_topic]
        if topics[named[ros.applied_topic]].parts and ros.applied_topic
        else named[ros.command_topic]
    )
    for own in (own for own in get_args(Origin) if topics[exported_topic(own, "state")].parts):
        origin, inputs, sensors = own, [plain], []
        wanted, commands = [exported_topic(own, "state")], exported_topic(own, "commands")
    for name in (name for name in (*wanted, *[commands] * commanded) if not topics[name].parts):
        others = ", ".join(own for own, kind in bag.types.items() if kind == topics[name].kind and own != name)
        size = f"with {robot.input_size} entries" if topics[name].kind == ARRAY else "of this robot"
        found = f"has no message {size} on {name}" if name in bag.types else f"has no topic {name}"
        hint = f"Its other topics of that type: {others}. " * bool(others) + "".join(f"{n}. " for n in bag.losses)
        raise InputError(f"{path}: {found}. {hint}Check the config's topics and joints.")

    all_series = [topics[name].series() for name in wanted]
    measured, readings = all_series[0], None
    if sensors:
        readings = _readings(rig, all_series)
        measured = measured._replace(values=np.tile(robot.home[: robot.measured_size], (len(readings), 1)))
    elif isinstance(robot, Vehicle):
        measured = _vehicle_states(robot, measured, inputs[0].twist_frame)
    else:
        measured = _joint_states(rig, measured)
    if not commanded:
        still = np.zeros((len(measured.stamps), robot.input_size))
        return Log(path, measured.stamps, measured.values, still, origin, bag.losses, readings)
    sent = topics[commands].series()
    if not (finite := np.isfinite(sent.values).all(axis=1)).all():  # A driver drops the others.
        sent = _Series(*(part[finite] for part in sent))
    if not (len(measured.stamps) and len(sent.stamps)):
        raise InputError(f"{path}: {wanted[0]} never has all of {', '.join(robot.coordinates)}, with a finite command.")

    # When each state would have been received without jitter. The two clocks may differ, and drift.
    late = measured.received - measured.stamps
    usual = np.concatenate([np.full(len(part), np.median(part)) for part in np.array_split(late, len(late) // 500 + 1)])
    times = np.maximum.accumulate(np.where(np.abs(late - usual) < 0.1, measured.stamps + usual, measured.received))
    edges = np.c_[times, times + rig.dt].ravel()
    applied = np.concatenate(
        [
            applied_commands(sent.received, np.ascontiguousarray(sent.values), own, 0.0)[::2]
            for own in np.split(edges, range(200_000, len(edges), 200_000))
        ]
    )
    before = np.searchsorted(sent.received, times + rig.dt / 2, "right") - 1
    sound = (before >= 0) & (times - sent.received[before] < OLDEST_COMMAND)
    for name, least in ((ros.running_topic, 0.5), (ros.speed_scaling_topic, FULL_SPEED)):
        if name and topics[named[name]].parts:
            status = topics[named[name]].series()
            for ahead in (0, UNSOUND / 2, UNSOUND):
                sound &= (
                    status.values[(np.searchsorted(status.received, times + ahead, "right") - 1).clip(0), 0] >= least
                )
    notes = bag.losses + [f"{(~sound).sum()} states without a command that the driver followed are left out"] * int(
        not sound.all()
    )
    log = Log(path, measured.stamps, measured.values, applied, origin, notes, readings)
    return log if sound.all() else log.rows(sound)
