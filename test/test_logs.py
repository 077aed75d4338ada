"""Bags are written by the `rosbags` and `mcap` libraries, which share nothing with our reader."""

import json
import shutil
from pathlib import Path

import casadi
import numpy as np
import pinocchio
import pytest
import zstandard
from conftest import SMALL, bundled_rig, contents, write_config
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from numpy.testing import assert_allclose
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import robot_learning as rl
from robot_learning.cli.main import main
from robot_learning.config.loading import load_setup
from robot_learning.control.rig import Rig
from robot_learning.control.sensors import ReadingLayout
from robot_learning.learning.memory import recent_episodes
from robot_learning.runs.run import Run
from robot_learning.simulation.plants import build_plant
from robot_learning.workflows.logs.bags import read_bag
from robot_learning.workflows.train import train

STORE = get_typestore(Stores.ROS2_JAZZY)
DRIVE = "".join(
    f"float32 {name}\n" for name in ("steering_angle", "steering_angle_velocity", "speed", "acceleration", "jerk")
)
STORE.register(get_types_from_msg(DRIVE, "ackermann_msgs/msg/AckermannDrive"))
STORE.register(
    get_types_from_msg("std_msgs/Header header\nAckermannDrive drive", "ackermann_msgs/msg/AckermannDriveStamped")
)
COMMANDS, EPOCH = "/forward_effort_controller/commands", 1_800_000_000
LOG = {"time": "t", "position": ["q1", "q2"], "velocity": ["v1", "v2"], "command": ["u1", "u2"]}
PENDULUM = Path(__file__).parents[2] / "shared/data/double_pendulum"


def new(kind, *fields):
    return STORE.types[kind.replace("/", "/msg/")](*fields)


def header(stamp):
    return new("std_msgs/Header", new("builtin_interfaces/Time", *divmod(round(1e9 * stamp), 10**9)), "odom")


@pytest.fixture(scope="module")
def motion(small_run):
    """Stamps, states and commands of three episodes, a second apart."""
    episodes = [episode.streams for episode in small_run.episodes]
    stamps = np.concatenate([own["stamp"] + 4 * i for i, own in enumerate(episodes)])
    return stamps, *(np.vstack([own[name] for own in episodes]) for name in ("state", "sent"))


@pytest.fixture
def config(tmp_path):
    return write_config(tmp_path, **{**SMALL, "robot": {**SMALL["robot"], "driver_adds_gravity": False}}, log=LOG)


def messages(motion, velocities=True):
    """The joints come in another order among a gripper's, stamped by a clock other than the recorder's."""
    for k, (stamp, state, sent) in enumerate(zip(*motion, strict=True)):
        time, rates = EPOCH * 10**9 + round(1e9 * stamp), np.r_[state[3], 0, state[2]] * (1 if velocities else np.nan)
        joints = ["elbow", "finger", "shoulder"], np.r_[state[1], 0.01, state[0]], rates, np.zeros(0)
        yield "/joint_states", time, new("sensor_msgs/JointState", header(100 + stamp), *joints)
        if not k % 7:
            yield "/joint_states", time, new("sensor_msgs/JointState", header(100 + stamp), ["lift"], *[np.ones(1)] * 3)
        yield COMMANDS, time, new("std_msgs/Float64MultiArray", new("std_msgs/MultiArrayLayout", [], 0), sent)


def write_bag(path, stream, plugin=StoragePlugin.MCAP, mode=None):
    writer, links = Writer(path, version=9, storage_plugin=plugin), {}
    if mode:
        writer.set_compression(mode, CompressionFormat.ZSTD)
    with writer:
        for topic, time, message in stream:
            links[topic] = links.get(topic) or writer.add_connection(topic, message.__msgtype__, typestore=STORE)
            writer.write(links[topic], time, STORE.serialize_cdr(message, message.__msgtype__))
    return path


def write_mcap(path, stream, **options):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        writer, channels = McapWriter(file, **options), {}
        writer.start("ros2")
        for topic, time, message in stream:
            if topic not in channels:
                schema = writer.register_schema(message.__msgtype__, "ros2msg", b"")
                channels[topic] = writer.register_channel(topic, "cdr", schema)
            writer.add_message(channels[topic], time, bytes(STORE.serialize_cdr(message, message.__msgtype__)), time)
        writer.finish()
    return path


WRITERS = {
    "mcap": write_bag,
    "sqlite": lambda path, stream: write_bag(path, stream, StoragePlugin.SQLITE3),
    "sqlite, zstd file": lambda path, stream: write_bag(path, stream, StoragePlugin.SQLITE3, CompressionMode.FILE),
    "sqlite, zstd messages": lambda path, stream: write_bag(
        path, stream, StoragePlugin.SQLITE3, CompressionMode.MESSAGE
    ),
    "zstd chunks": lambda path, stream: write_mcap(path / "a.mcap", stream, chunk_size=20_000).parent,
    "lz4 chunk": lambda path, stream: write_mcap(path / "a.mcap", stream, compression=CompressionType.LZ4).parent,
    "no chunks": lambda path, stream: write_mcap(path / "a.mcap", stream, use_chunking=False).parent,
}


@pytest.mark.parametrize("cut", [False, True], ids=["whole", "cut"])
@pytest.mark.parametrize("kind", WRITERS)
def test_every_storage_gives_the_motion_and_a_cut_one_its_beginning(tmp_path, config, motion, kind, cut):
    bag = WRITERS[kind](tmp_path / "bag", messages(motion))
    if cut:
        (bag / "metadata.yaml").unlink(missing_ok=True)
        (file,) = bag.iterdir()
        file.write_bytes(file.read_bytes()[: int(0.6 * file.stat().st_size)])
    log = read_bag(Rig(load_setup(config)), bag)
    count = len(log.stamps)
    assert 0.3 < count / len(motion[0]) < 0.95 if cut else count == len(motion[0])
    assert any("cut short" in note for note in log.notes) == cut
    assert_allclose(log.stamps, 100 + motion[0][:count], atol=1e-8)
    assert (log.states == motion[1][:count]).all()
    assert_allclose(log.commands[:-1], motion[2][: count - 1], atol=2e-3)


def test_split_and_zipped_files_go_in_order_and_missing_velocities_are_differenced(tmp_path, config, motion):
    stream = list(messages(motion, velocities=False))
    for i, part in enumerate(np.array_split(np.arange(len(stream)), 12)):
        path = write_mcap(tmp_path / f"bag/bag_{i}.mcap", [stream[k] for k in part])
        path.with_suffix(".mcap.zstd").write_bytes(zstandard.compress(path.read_bytes()))
        path.unlink()
    log = read_bag(Rig(load_setup(config)), tmp_path / "bag")
    assert (log.states[:, :2] == motion[1][:, :2]).all()
    assert np.median(np.abs(log.states - motion[1])[:, 2:]) < 0.02


def write_csv(path, motion, separator=",", title=""):
    np.savetxt(
        path,
        np.column_stack(motion),
        delimiter=separator,
        header=title + separator.join(["t", "q1", "q2", "v1", "v2", "u1", "u2"]),
        comments="",
    )
    return str(path)


def run_import(capsys, config, run, *logs):
    capsys.readouterr()
    status, printed = main(["import", str(config), *map(str, logs), "--run", str(run), "--json"]), capsys.readouterr()
    return json.loads(printed.out) if not status else printed.err


def test_a_bag_and_its_csv_give_one_model_once_and_learning_goes_on_from_it(
    tmp_path, config, motion, small_run, capsys
):
    logs = write_bag(tmp_path / "bag", messages(motion)), write_csv(tmp_path / "a.csv", motion, ";", "Run 7\n\n")
    fits = [run_import(capsys, config, tmp_path / f"run{i}", log) for i, log in enumerate(logs)]
    assert fits[0]["prediction_after"] == pytest.approx(fits[1]["prediction_after"], rel=0.05)
    assert fits[0]["prediction_after"] < fits[0]["prediction_before"] / 10
    assert fits[0]["delay"] == pytest.approx(small_run.model.delay, abs=1e-3)
    before = contents(tmp_path / "run1")
    assert run_import(capsys, config, tmp_path / "run1", logs[1])["episodes"] == 3
    assert contents(tmp_path / "run1") == before
    assert main(["report", str(tmp_path / "run1")]) == 0

    # The simulator stands in for the robot that the logs are of.
    run = Run(tmp_path / "run1")
    (run.folder / "run.json").write_text((run.folder / "run.json").read_text().replace('"seed": 0', '"seed": 1'))
    done = list(train(run.rig, run.folder, episodes=2))
    assert [(episode.number, episode.fault, update.done) for episode, update in done] == [(4, 0, 1), (5, 0, 2)]
    assert run.rig.rms_error(done[0][0]) < small_run.rig.rms_error(small_run.episode(1)) / 2
    assert main(["report", str(run.folder)]) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t, x, u: (1000 * t, x, u), "times are in seconds"),
        (lambda t, x, u: (t[::-1], x, u), "must rise"),
        (lambda t, x, u: (t, np.degrees(x), u), "Angles are in radians"),
        (lambda t, x, u: (t, x[:, [0, 1, 3, 2]], u), "is not the rate of its position"),
        (lambda t, x, u: (t[:20], x[:20], u[:20]), "Give a longer log"),
        (lambda t, x, u: (t[:0], x[:0], u[:0]), "has 0 usable rows"),
        (lambda t, x, u: (t, x, np.where(t[:, None] > 5, np.nan, u)), "`u1` is not finite"),
    ],
)
def test_a_bad_log_is_explained_and_nothing_is_written(tmp_path, config, motion, capsys, change, message):
    logs = write_csv(tmp_path / "good.csv", motion), write_csv(tmp_path / "bad.csv", change(*motion))
    assert message in run_import(capsys, config, tmp_path / "run", *logs)
    assert not (tmp_path / "run").exists()


def test_a_bag_without_our_topics_names_those_that_it_has(tmp_path, config, motion, capsys):
    stream = (("/arm/commands" if topic == COMMANDS else topic, *rest) for topic, *rest in messages(motion))
    message = run_import(capsys, config, tmp_path / "run", write_bag(tmp_path / "bag", stream))
    assert f"has no topic {COMMANDS}. Its other topics of that type: /arm/commands" in message
    (tmp_path / "junk.mcap").write_text("time,position")
    assert "not an MCAP file" in run_import(capsys, config, tmp_path / "run", tmp_path / "junk.mcap")


def test_the_applied_command_is_read_and_a_slowed_stretch_is_left_out(tmp_path, motion):
    ros = {"applied_topic": "/applied", "speed_scaling_topic": "/scaling"}
    rig = Rig(load_setup(write_config(tmp_path, **SMALL, ros=ros)))
    stream = list(messages(motion))
    stream += [
        ("/applied", time, new("std_msgs/Float64MultiArray", m.layout, m.data / 4))
        for own, time, m in stream
        if own == COMMANDS
    ]
    stream += [("/scaling", (EPOCH + t) * 10**9, new("std_msgs/Float64", 50.0 if t == 5 else 100.0)) for t in range(12)]
    log = read_bag(rig, write_bag(tmp_path / "bag", sorted(stream, key=lambda own: own[1])))
    kept = ~((motion[0] > 4.2475) & (motion[0] < 5.9975))
    assert_allclose(log.commands, motion[2][kept] / 4, atol=1e-3)


def test_a_cars_bag_of_sensors_is_fused_and_fitted(tmp_path, capsys):
    rig, vector = bundled_rig(tmp_path, "f1tenth"), lambda *values: new("geometry_msgs/Vector3", *values)
    streams, stream = next(train(rig, tmp_path / "source", 2, 1))[0].streams, []
    nowhere = new(
        "geometry_msgs/Pose", new("geometry_msgs/Point", 0, 0, 0), new("geometry_msgs/Quaternion", 0, 0, 0, 0)
    )
    for stamp, row, sent in zip(streams["stamp"] + 5, streams["readings"], streams["sent"], strict=True):
        time = round(1e9 * stamp)
        for sensor, own, values in ReadingLayout(rig).stamped(row):
            if sensor:
                pose = (
                    new("geometry_msgs/Point", *values["position"]),
                    new("geometry_msgs/Quaternion", *values["orientation"]),
                )
                message = new("geometry_msgs/PoseStamped", header(own + 5), new("geometry_msgs/Pose", *pose))
            else:
                twist = new("geometry_msgs/Twist", vector(values["speed"][0], 0, 0), vector(0, 0, 9))
                parts = (
                    new(f"geometry_msgs/{n}WithCovariance", v, np.zeros(36))
                    for n, v in (("Pose", nowhere), ("Twist", twist))
                )
                message = new("nav_msgs/Odometry", header(own + 5), "base_link", *parts)
            stream.append((rig.config.perception.sensors[sensor].topic, time, message))
        drive = new("ackermann_msgs/AckermannDrive", sent[1], 0, sent[0], 0, 0)
        stream.append(("/ackermann_cmd", time, new("ackermann_msgs/AckermannDriveStamped", header(0), drive)))
    fit = run_import(capsys, tmp_path / "f1tenth.yaml", tmp_path / "run", write_bag(tmp_path / "bag", stream))
    true = build_plant(rig.setup, rig.robot, 2).offset
    assert fit["parameters"]["steering offset [mrad]"] == pytest.approx(1e3 * true, abs=5)
    assert np.abs(Run(tmp_path / "run").episode(1).streams["state"] - streams["state"])[:, :2].max() < 0.1


@pytest.mark.parametrize("name", ["arm", "helicopter"])
def test_an_exported_bag_opens_elsewhere_moves_no_robot_and_comes_back_as_simulated(
    tmp_path, small_run, bundled_run, capsys, name
):
    run = small_run if name == "arm" else bundled_run(name)
    assert main(["export", str(run.folder), "-o", str(tmp_path / "bag")]) == 0
    with AnyReader([tmp_path / "bag"]) as reader:
        assert sorted(reader.topics) == [f"/robot_learning/simulated/{own}" for own in ("commands", "desired", "state")]
        links = [link for link in reader.connections if link.topic.endswith("commands")]
        sent = [reader.deserialize(data, link.msgtype).data for link, _, data in reader.messages(links)]
    assert (np.array(sent) == np.vstack([episode.streams["sent"] for episode in run.episodes])).all()
    assert main(["export", str(run.folder), "-o", str(tmp_path / "bag")]) == 2
    assert run_import(capsys, run.folder / "config.yaml", tmp_path / "back", tmp_path / "bag")["decision"] == "promoted"
    back, size = Run(tmp_path / "back"), run.rig.robot.measured_size
    assert back.origin == "simulated"
    assert_allclose(back.episode(2).streams["state"][:, :size], run.episode(2).streams["state"][:, :size], atol=1e-6)


def test_an_exported_urdf_gives_pinocchio_the_learned_torques(tmp_path, arm_run):
    assert main(["export", str(arm_run.folder), "-o", str(tmp_path / "arm.urdf")]) == 0
    model, p, rng = (
        pinocchio.buildModelFromUrdf(str(tmp_path / "arm.urdf")),
        arm_run.version().model,
        np.random.default_rng(0),
    )
    for q, v, a in rng.uniform(-1, 1, (5, 3, 7)):
        ours = casadi.evalf(arm_run.rig.robot.tree.inverse_dynamics(*map(casadi.SX, (q, v, a, p["inertia"].ravel()))))
        assert_allclose(
            pinocchio.rnea(model, model.createData(), q, v, a), ours.full()[:, 0] / p["motor_gain"].mean(), atol=0.02
        )
    assert_allclose(model.friction, p["friction"] / p["motor_gain"].mean())
    assert rl.load_model(write_config(tmp_path, (tmp_path / "arm.urdf").read_text())).robot.pose_size == 7


def test_an_excluded_episode_is_not_fitted_until_it_is_taken_back(tmp_path, small_run, capsys):
    folder = shutil.copytree(small_run.folder, tmp_path / "run")
    before = contents(folder)
    assert main(["episodes", str(folder), "--exclude", "2", "14"]) == 2
    assert contents(folder) == before
    capsys.readouterr()
    assert main(["episodes", str(folder), "--exclude", "2", "--json"]) == 0
    assert [row["excluded"] for row in json.loads(capsys.readouterr().out)] == [False, True, False]
    assert [episode.number for episode in recent_episodes(Run(folder), 3, [0, 1, 2])] == [1, 3]
    assert Run(folder).version().fingerprint != small_run.version().fingerprint
    assert main(["episodes", str(folder), "--include", "2"]) == 0
    assert contents(folder) == before | {"excluded.json": b"[]"}


def test_of_a_long_log_the_lively_minute_is_fitted(tmp_path, config, motion, capsys):
    stamps, states, sent = (own[600:1200] for own in motion)
    idle = np.tile(np.r_[states[0, :2], 0, 0], (30_000, 1)), np.tile(sent[0], (30_000, 1))
    whole = [np.vstack([still, own, still]) for still, own in zip(idle, (states, sent), strict=True)]
    run_import(capsys, config, tmp_path / "run", write_csv(tmp_path / "a.csv", (0.005 * np.arange(60_600), *whole)))
    run = Run(tmp_path / "run")
    fitted = recent_episodes(run, run.episode_numbers[-1], [0])
    assert sum(episode.seconds for episode in fitted) <= 61
    assert sum(np.count_nonzero(episode.streams["state"][:, 2]) for episode in fitted) >= len(stamps) / 2


@pytest.mark.skipif(not PENDULUM.exists(), reason="the real pendulum's logs are not beside the checkout")
def test_the_real_pendulum_is_predicted_far_better_than_by_the_labs_model(tmp_path, capsys):
    run_import(capsys, PENDULUM / "pendulum.yaml", tmp_path, *(PENDULUM / f"trajectory_0{i}.csv" for i in range(3)))
    log, model = np.loadtxt(PENDULUM / "trajectory_03.csv", delimiter=",", skiprows=1), Run(tmp_path).model
    rows = np.array([np.interp(np.arange(0, log[-1, 0], 0.002), log[:, 0], column) for column in log.T]).T
    x, u = rows[:, 1:5], rows[:, 9:11]
    ends = [model.rollout(x[k], u[k : k + 50], 0.002, u[:k][-30:])[-1] - x[k + 50] for k in range(0, len(x) - 50, 25)]
    assert np.sqrt(np.mean(np.square(ends)[:, :2])) < 0.044 / 2.5
