"""Tracks, paths and the governor."""

import numpy as np
import pytest
from conftest import bundled_rig
from numpy.testing import assert_allclose

import robot_learning as rl
from robot_learning.control.design import nominal_version
from robot_learning.control.governor import Governor
from robot_learning.tasks.build import build_task
from robot_learning.tasks.driving import HALF_WIDTH
from robot_learning.tasks.track import generate_track, read_track

ANGLES = np.linspace(0, 2 * np.pi, 80, endpoint=False)
RING = np.c_[5 * np.cos(ANGLES), 5 * np.sin(ANGLES), np.full(80, 0.8), np.full(80, 1.2)]


def table(values, header="", separator=",", end="\n"):
    return (header + end.join(separator.join(f"{v:.5f}" for v in row) for row in values) + end).encode()


@pytest.mark.parametrize("seed", range(8))
def test_a_generated_track_is_drivable_and_its_racing_line_is_on_it_and_quicker(tmp_path, seed):
    task = build_task(rig := bundled_rig(tmp_path, "car", task={"kind": "race", "track": seed, "speed": 15}))
    assert 1.5 <= 1 / np.abs(task.track.curvatures).max() < 2.5
    assert_allclose(task.track.points, generate_track(np.random.default_rng(seed)).points)
    away = np.linalg.norm(task.line.points[:, None] - task.track.points, axis=2).min(axis=1)
    assert 0.5 < away.max() < 1.1 - HALF_WIDTH - 0.8 * rig.config.control.tube
    laps = task.laps(task.line, 0.7, 2)
    assert len(laps) < 0.93 * len(task.laps(task.track, 0.7, 2))
    accelerations = np.linalg.norm(np.diff(laps[:, :2], 2, axis=0), axis=1) / rig.dt**2
    assert accelerations.max() == pytest.approx(0.7 * 9.81, rel=0.04)
    assert_allclose(laps[[0, -1], 3:6], 0, atol=1e-3)


@pytest.mark.parametrize(
    "data",
    [
        table(RING, "# x_m, y_m, w_tr_right_m, w_tr_left_m\n", ", "),
        table(RING),
        table(RING, "My 1st track\n\n", "\t", "\r\n"),
        table(RING[:, [3, 1, 0, 2]], "Left Width;Y (m);X [m];Right Width\n", ";").replace(b".", b","),
        b"\xef\xbb\xbf" + table(np.vstack([RING, RING[:1]]), '"x","y","right","left"\n', end="\n\n"),
    ],
    ids=["usual", "no header", "title", "spreadsheet", "closed twice"],
)
def test_a_track_reads_the_same_however_it_was_saved(data):
    track = read_track("ring.csv", data)
    assert track.length == pytest.approx(10 * np.pi, rel=1e-4)
    assert_allclose(track.curvatures, 0.2, rtol=0.02)
    assert_allclose(
        np.linalg.norm(track.edges, axis=2), np.broadcast_to([[5.8], [3.8]], (2, len(track.points))), atol=1e-3
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (table(RING[:40]), "must be a closed loop"),
        (table(RING * 1000), "is it in metres"),
        (table(RING[:, :2], "x,y\n"), "no column `right`"),
        (table(RING[:, :2]), "line 1: 2 cells"),
        (table(np.c_[RING[:, :1], RING]), "line 1: 5 cells"),
        (table(RING * [1, 1, -1, 1]), "line 1: a width is not positive"),
        (table(RING * [1, 1, 0.3, 1]), "less than `control.tube`"),
        (table(RING * [0.12, 0.12, 1, 1]), "bends at a radius of 0.6"),
        (b"", "no column `x`"),
    ],
    ids=range(9),
)
def test_a_bad_track_is_explained(tmp_path, data, message):
    (tmp_path / "track.csv").write_bytes(data)
    with pytest.raises(rl.InputError, match=message):
        build_task(bundled_rig(tmp_path, "car", task={"reference": "track.csv"}))


def test_the_line_is_driven_at_the_given_speed_and_its_error_ignores_lateness(tmp_path):
    (tmp_path / "track.csv").write_bytes(table(RING))
    rig = bundled_rig(tmp_path, "car", task={"reference": "track.csv", "speed": 2.5})
    states = build_task(rig).draw(None).states
    assert np.hypot(*states[:, 3:5].T).max() == pytest.approx(2.5, rel=1e-3)
    late = states[95:400] * [1.01, 1.01, 1, 1, 1, 1, 1, 1]
    assert_allclose(rig.deviations(late, states[100:405]), -0.05, atol=1e-3)


def test_the_funnel_is_the_published_circle_and_the_governor_makes_it_flyable(tmp_path):
    rig = bundled_rig(tmp_path, "helicopter")
    target, version = build_task(rig).draw(None), nominal_version(rig)
    middle = target.states[150:350]
    assert_allclose(np.linalg.norm(middle[:, 7:10], axis=1), 2 * np.pi, rtol=2e-3)
    yaws = rig.robot.yaw(middle)
    assert_allclose(middle[:, :2], -5 * np.c_[np.cos(yaws), np.sin(yaws)], atol=1e-6)

    def slip(states):
        shared = rig.timing, rig.robot.parameters.nominal
        commands, context, *_ = rig.dynamics.feedforward(states[:-1], states[:-1], states[1:], rig.calm, *shared)
        return np.abs(
            rig.dynamics.difference(rig.dynamics.step(states[:-1], commands, context, *shared)[0], states[1:])
        )

    flyable = Governor(rig, version).whole(target).states[: len(target.states)]
    assert slip(flyable).max() < 1e-9 < 1e-2 < slip(target.states).max()
    assert np.abs(rig.deviations(flyable, target.states))[100:].max() < 0.03


def test_a_path_that_starts_in_motion_gets_a_run_up_from_rest(tmp_path):
    times = np.arange(0, 4.01, 0.05)
    path = np.c_[times, 2 * times, np.sin(times), 3 + 0 * times, (times + 1 + np.pi) % (2 * np.pi) - np.pi]
    (tmp_path / "path.csv").write_bytes(table(path, "Time,X,Y,Z,Yaw\n"))
    states = build_task(bundled_rig(tmp_path, "helicopter", task={"reference": "path.csv"})).draw(None).states
    first = np.abs(states[:, 0]).argmin()
    assert_allclose(states[first + np.array([0, 100, 200]), :3], path[::40, 1:4], atol=1e-4)
    assert_allclose(states[[0, 1, -2, -1], 7:10], 0, atol=0.01)
    assert np.abs(states[:, 12]).max() < 1.5


@pytest.mark.parametrize(
    ("rows", "message"),
    [("0,0,0,0,0\n3,1,0,2,0", "`z` is 0 m"), ("0,0,0,3,0\n0.5,20,0,3,0\n1,0,0,3,0", "Slow or smooth it")],
)
def test_a_path_that_cannot_be_flown_is_refused(tmp_path, rows, message):
    (tmp_path / "path.csv").write_text("time,x,y,z,yaw\n" + rows)
    with pytest.raises(rl.InputError, match=message):
        build_task(bundled_rig(tmp_path, "helicopter", task={"reference": "path.csv"}))
