"""What a real robot gets: `init`, room to move, a slow beginning, and its own memory."""

import errno
import itertools
import os
from contextlib import closing
from pathlib import Path

import numpy as np
import pybullet_data
import pytest
from bench import Bench
from conftest import ROOT, SMALL, TREE, bundled_rig, make_rig, write_config

import robot_learning as rl
from robot_learning.cli.main import main
from robot_learning.config.loading import load_setup
from robot_learning.control.rig import Rig
from robot_learning.errors import InputError
from robot_learning.records.messages import Fault, Request
from robot_learning.records.reference import Reference
from robot_learning.runs.run import Run
from robot_learning.simulation.bullet import pybullet
from robot_learning.tasks.build import build_task
from robot_learning.workflows.robot_side import RobotSide
from robot_learning.workflows.train import train

VENDORS = Path(pybullet_data.getDataPath())


@pytest.mark.parametrize(
    ("urdf", "joints"),
    [("franka_panda/panda.urdf", 7), ("xarm/xarm6_with_gripper.urdf", 6), ("kuka_iiwa/model.urdf", 7)],
)
def test_init_leaves_out_the_gripper_and_its_moves_touch_nothing_in_the_vendors_meshes(tmp_path, urdf, joints):
    assert main(["init", str(VENDORS / urdf), "-o", str(tmp_path / "deep/robot.yaml")]) == 0
    rig = Rig(load_setup(tmp_path / "deep/robot.yaml"))
    assert rig.robot.input_size == joints
    client = pybullet.connect(pybullet.DIRECT)
    body = pybullet.loadURDF(str(VENDORS / urdf), useFixedBase=True, physicsClientId=client)
    names = [pybullet.getJointInfo(body, i, client)[1].decode() for i in range(pybullet.getNumJoints(body, client))]
    moving = [names.index(name) for name in rig.robot.coordinates]
    for seed in range(10):
        for state in build_task(rig).draw(np.random.default_rng(seed)).states[::40]:
            pybullet.resetJointStatesMultiDof(body, moving, state[:joints, None].tolist(), physicsClientId=client)
            assert min(pybullet.getAABB(body, link, client)[0][2] for link in range(moving[3], len(names))) > 0
            for base, hand in itertools.product([-1, *moving[:2]], range(moving[-2], len(names))):
                assert not pybullet.getClosestPoints(body, body, 0, base, hand, physicsClientId=client)
    pybullet.disconnect(client)


def test_init_writes_what_train_runs_names_what_is_missing_and_overwrites_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("a b.urdf").write_text(TREE)
    assert main(["init", "a b.urdf", "-o", "a.yaml", "--command", "Velocity"]) == 0
    assert main(["train", "a.yaml", "--run", "run", "--episodes", "1"]) == 0
    assert (Run("run").rig.robot.servo, Run("run").last_update().version) == ("velocity", 1)
    written = Path("a.yaml").read_text()
    assert main(["init", "--kind", "car", "-o", "a.yaml"]) == 2
    assert Path("a.yaml").read_text() == written
    Path("weak.urdf").write_text(TREE.replace('effort="20"', 'effort="0"'))
    capsys.readouterr()
    assert main(["init", "weak.urdf", "-o", "weak.yaml"]) == 2
    assert "no effort limit above zero for `elbow`" in capsys.readouterr().err
    assert '# effort: {"elbow": 0}   # NEEDED' in Path("weak.yaml").read_text()
    for kind in ("car", "helicopter", "segway"):
        assert main(["init", "--kind", kind, "-o", f"{kind}.yaml"]) == 0


def test_an_absent_mesh_gets_one_warning_and_the_arm_learns(tmp_path, capsys):
    meshes = "".join(f'<visual><geometry><mesh filename="package://gone/{i}.stl"/></geometry></visual>' for i in "ab")
    config = write_config(tmp_path, TREE.replace('<link name="base"/>', f'<link name="base">{meshes}</link>'), **SMALL)
    assert main(["train", str(config), "--run", str(tmp_path / "run"), "--episodes", "1"]) == 0
    assert capsys.readouterr().err.count("warning:") == 1


def test_a_urdf_is_found_in_a_package(tmp_path, monkeypatch):
    for name, text in (("ament_index/resource_index/packages/vendor", ""), ("vendor/urdf/arm.urdf", TREE)):
        (tmp_path / "share" / name).parent.mkdir(parents=True)
        (tmp_path / "share" / name).write_text(text)
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))
    assert make_rig(tmp_path, robot={"urdf": "package://vendor/urdf/arm.urdf"}).robot.pose_size == 4
    with pytest.raises(InputError, match="no package `other`"):
        make_rig(tmp_path, robot={"urdf": "package://other/arm.urdf"})


@pytest.mark.parametrize("name", ["ur5e", "franka", "f1tenth"])
def test_the_shipped_robots_learn(tmp_path, name):
    rig = Rig(load_setup(name))
    (first, _), (second, _) = train(rig, tmp_path, 1, 2)
    assert (first.fault, second.fault) == (0, 0)
    assert rig.rms_error(second) < rig.rms_error(first) / 3


def test_moves_stay_in_the_workspace_and_a_reference_or_home_outside_it_is_refused(tmp_path):
    box = {"x": [-0.2, 0.6], "y": [-0.3, 0.4], "z": [0.0, 1.0]}
    rig = bundled_rig(tmp_path, "franka", limits={"workspace": box}, task={"home": None})
    client, (lower, upper) = pybullet.connect(pybullet.DIRECT), np.transpose(list(box.values()))
    body, spans = pybullet.loadURDF(str(ROOT / "sim/franka.urdf"), useFixedBase=True, physicsClientId=client), []
    for seed in range(8):
        states = build_task(rig).episode(np.random.default_rng(seed), rig.robot.home, seed < 4, None, 1.0)
        spans.append(np.ptp(states[:, :7], axis=0).mean())
        for state in states[::10]:
            pybullet.resetJointStatesMultiDof(body, range(7), state[:7, None].tolist(), physicsClientId=client)
            places = np.array([link[4] for link in pybullet.getLinkStates(body, range(8), False, True, client)])
            assert ((lower + 0.03 < places) & (places < upper - 0.03)).all()
    pybullet.disconnect(client)
    assert np.mean(spans) > 0.25
    with pytest.raises(InputError, match=r"at home, `fr3_\w+` comes within .* of z = 0.5"):
        bundled_rig(tmp_path, "franka", limits={"workspace": {"z": [0, 0.5]}})
    rows = [",".join(["time", *rig.robot.coordinates]), "0,0,-0.3,0,-1.9,0,1.9,0", "4,1.5,-0.3,0,-1.9,0,1.9,0"]
    with pytest.raises(InputError, match=r"y = 0.4 of `limits.workspace`"):
        build_task(rig.following(tmp_path / "move.csv", "\n".join(rows).encode()))


def test_no_episode_begins_through_the_floor_or_off_the_track():
    arm, car = (build_task(Rig(load_setup(name))) for name in ("ur5e", "car"))
    assert arm.refusal(arm.start + 0.3 * (np.arange(12) < 6)) == car.refusal(car.start) == ""
    assert "on the way to the task's start" in arm.refusal(arm.start + 2 * np.pi * np.eye(12)[1])
    assert "must stand on the track" in car.refusal(car.start + np.pi / 2 * np.eye(8)[2])


def test_a_real_robot_has_the_full_speed_by_episode_three_unless_one_fails(tmp_path):
    (tmp_path / "move.csv").write_text("time,shoulder,elbow\n0,0,1\n1,0.8,1.6\n2,0,1")
    rig = make_rig(tmp_path, origin="real", robot=SMALL["robot"], task={"reference": "move.csv"})
    done = list(train(rig, tmp_path / "run", 1, 4))
    assert [round(episode.seconds, 1) for episode, _ in done] == [4.0, 2.7, 2.0, 2.0]
    assert {round(float(episode.streams["desired"][:, 0].max()), 1) for episode, _ in done} == {0.8}
    assert "rolled back" not in [update.decision for _, update in done]
    assert rig.pace(0.0) == 0.5


def test_a_slow_arm_keeps_its_speed_limits_on_the_unlearned_model(tmp_path):
    robots = Path(pytest.importorskip("pinocchio").__file__).parents[4] / "share/example-robot-data/robots"
    if not (urdf := robots / "kinova_description/robots/kinova.urdf").exists():
        pytest.skip("example-robot-data is not installed")
    rig = make_rig(tmp_path, urdf.read_text())
    assert [next(train(rig, tmp_path / str(seed), seed, 1))[0].fault for seed in (1, 2)] == [0, 0]


class Side:
    """The expert's node, on a bench."""

    def __init__(self, run, folder):
        rig = run.rig
        self.bench = bench = Bench(rig, run.version(), run.seed, 0.0, Reference(rig.robot.home[None], rig.dt))
        self.side = side = RobotSide(rig, folder, lambda version: None, bench.guard.stop)
        side.take(run.offer())
        bench.loop.expert, bench.hearers = side.expert, [side.hear]
        bench.run(0.5)
        side.request(Request(4, 0, run.version().number, 1.0, 0))

    def close(self):
        self.side.close()


def test_the_robot_keeps_its_version_and_a_crash_loses_under_a_second(small_run, tmp_path):
    with closing(Side(small_run, tmp_path)) as first:
        first.bench.run(2.1)
        first.side.store.close()  # No last write: it is killed here.
        with (tmp_path / "robot/episode.spool").open("ab") as spool:
            spool.write(bytes(1003))
        again = RobotSide(small_run.rig, tmp_path, print, print)
    assert again.expert.version.fingerprint == small_run.version().fingerprint
    assert (again.keeper.trust, again.recorder.episode, again.recorder.steps[-1].fault) == (1, 4, Fault.EXPERT_SILENT)
    assert 0 <= len(first.side.recorder.steps) - len(again.recorder.steps) < 0.5 / small_run.rig.dt
    assert (again.recorder.steps[50].sent == first.side.recorder.steps[50].sent).all()
    with pytest.raises(InputError, match="learned on a simulated robot"):
        RobotSide(Rig(small_run.rig.setup, "real"), tmp_path, print, print)


def test_a_full_disk_ends_the_episode_at_rest_and_the_steps_stay_for_the_learner(small_run, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with closing(Side(small_run, tmp_path)) as made:
        made.bench.run(0.5)
        monkeypatch.setattr(os, "fsync", full)
        made.bench.run(0.8)
        made.side.store.close()
        made.bench.assert_held()
    recorder = made.side.recorder
    assert (recorder.finished, recorder.steps[-1].fault) == (True, Fault.DISK_FAILED)
    assert (np.diff([step.number for step in recorder.steps]) == 1).all()
    assert "No space left" in made.side.store.failure


def test_a_stored_helicopter_of_release_0_2_opens_and_flies():
    run = rl.Run(ROOT / "test/data/format_1_helicopter")
    assert [(episode.source, episode.fault) for episode in run.episodes] == [("", 0)]
    steps = Bench(run.rig, run.version(), run.seed).run(2.0)
    assert (steps[-1].fault, steps[-1].trust, steps[-1].version) == (0, 1, 1)
    assert np.abs(steps[-1].state - steps[-1].desired)[:3].max() < 0.05
