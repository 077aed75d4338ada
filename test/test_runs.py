import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest
from conftest import ROOT, SMALL, TREE, contents, make_rig
from numpy.testing import assert_allclose

import robot_learning as rl
from robot_learning.control.rig import Rig
from robot_learning.records.messages import Step
from robot_learning.runs.writer import RunWriter
from robot_learning.workflows.train import train


@pytest.fixture
def copy(small_run, tmp_path):
    return shutil.copytree(small_run.folder, tmp_path / "run")


def test_an_episode_has_every_field_of_every_step(small_run):
    episode = small_run.episode(2)
    assert (episode.number, episode.origin, episode.seconds) == (2, "simulated", pytest.approx(3))
    assert {name: len(stream) for name, stream in episode.streams.items()} == dict.fromkeys(Step._fields, 600)
    assert (np.diff(episode.streams["number"]) == 1).all()


@pytest.mark.parametrize("write", range(8))
def test_a_full_disk_at_any_write_loses_nothing(small_run, tmp_path, monkeypatch, write):
    sync, calls = os.fsync, itertools.count()

    def fail_once(descriptor):
        if next(calls) == 2 * write:  # Each write syncs the file, then its folder.
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", fail_once)
    with pytest.raises(OSError, match="No space"):
        list(train(small_run.rig, tmp_path, small_run.seed))
    list(train(small_run.rig, tmp_path, small_run.seed))
    assert contents(tmp_path) == contents(small_run.folder)


def test_train_killed_again_and_again_resumes_to_the_same_bytes(small_config, small_run, tmp_path):
    command = [sys.executable, "-m", "robot_learning", "train", small_config, "--run", tmp_path, "--seed", "1"]
    for marker in ("run.json", "episodes/000001.npz", "versions/000002.npz"):
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            deadline = time.monotonic() + 120
            while not (tmp_path / marker).exists() and time.monotonic() < deadline and process.poll() is None:
                time.sleep(0.0005)
            process.kill()
        assert process.returncode == -signal.SIGKILL
    subprocess.run(command, check=True, timeout=200, capture_output=True)
    assert contents(tmp_path) == contents(small_run.folder)


def test_a_second_writer_is_refused_but_readers_are_not(small_run, copy):
    with closing(RunWriter(copy, small_run.rig)):
        with pytest.raises(rl.InputError, match="another process is writing"):
            RunWriter(copy, small_run.rig)
        assert len(rl.Run(copy).episodes) == 3
    RunWriter(copy, small_run.rig).close()


@pytest.mark.parametrize(
    ("changes", "seed", "message"),
    [
        ({"robot": {"joints": ["elbow", "shoulder"]}}, None, "another `robot.joints`"),
        ({"urdf": TREE.replace('value="0.6"', 'value="0.7"')}, None, "another URDF"),
        ({"sim": {"payload": 0}}, None, "another `sim.payload`"),
        ({"origin": "real"}, None, "is a run of a simulated robot"),
        ({}, 2, "started with seed 1"),
    ],
)
def test_a_resume_with_another_robot_changes_no_file(copy, tmp_path, changes, seed, message):
    before = contents(copy)
    with pytest.raises(rl.InputError, match=message):
        RunWriter(copy, make_rig(tmp_path, **{**SMALL, **changes}), seed)
    assert contents(copy) == before


def test_a_run_resumes_from_its_own_config_after_a_move(copy):
    assert [update.episode for _, update in train(rl.Run(copy).rig, copy, episodes=4)] == [4]


def test_hardware_refuses_a_version_learned_in_simulation(small_run):
    with pytest.raises(rl.InputError, match="learned on a simulated robot"):
        Rig(small_run.rig.setup, "real").model(small_run.version())


def test_a_folder_of_other_files_is_left_alone(small_run, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(rl.InputError, match="not a run"):
        RunWriter(tmp_path, small_run.rig)
    assert [path.name for path in tmp_path.iterdir()] == ["config.yaml"]


def test_damage_pickles_and_newer_formats_are_named(copy):
    path = copy / "episodes/000002.npz"
    path.write_bytes(path.read_bytes()[:5000])
    np.savez(copy / "episodes/000001.npz", header=np.array([{}], dtype=object))
    for number in (1, 2):
        with pytest.raises(rl.InputError, match=rf"00000{number}\.npz: damaged"):
            rl.Run(copy).episode(number)
    (copy / "run.json").write_text('{"format": 99}')
    with pytest.raises(rl.InputError, match="Upgrade"):
        rl.Run(copy)


def test_a_stored_run_of_format_1_opens_whole_and_resumes(tmp_path):
    """The folder is as release 0.1.0 wrote it. Never write it again."""
    run = rl.Run(shutil.copytree(ROOT / "test/data/format_1", tmp_path / "run"))
    expected = json.loads((ROOT / "test/data/format_1.json").read_text())
    assert [episode.seconds for episode in run.episodes] == pytest.approx(expected["seconds"])
    assert [update.version for update in run.updates] == expected["versions"]
    assert_allclose(run.policy(expected["observation"]), expected["command"], rtol=1e-9)
    assert_allclose(
        run.model.step(expected["observation"][:4], expected["command"], 0.005), expected["next"], rtol=1e-9
    )
    ((episode, _),) = train(run.rig, run.folder, episodes=len(run.episodes) + 1)
    assert run.rig.rms_error(episode) < run.rig.rms_error(run.episode(1)) / 3
