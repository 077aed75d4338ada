"""Configs, URDFs and references as users write them, through the command."""

import numpy as np
import pytest
from conftest import SMALL, TREE, make_rig, write_config
from numpy.testing import assert_allclose, assert_array_equal

from robot_learning.cli.main import main
from robot_learning.config.loading import load_setup
from robot_learning.control.rig import Rig
from robot_learning.tasks.build import build_task

BASE = "robot:\n  kind: arm\n  urdf: robot.urdf\n"
MOVE = "time,shoulder,elbow\n0,0,1\n1.5,0.5,1.25\n3,0,1\n"


def refusal(capsys, config):
    run = config.parent / "run"
    assert main(["train", str(config), "--run", str(run)]) == 2
    out, error = capsys.readouterr()
    assert (out, error.count("\n"), run.exists()) == ("", 1, False)
    return error


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "must hold keys, such as `robot:`"),
        ("robot: arm", "`robot` must hold keys"),
        ("robot:\n  kind: arm\n", "`robot.urdf` is missing"),
        (BASE.replace("urdf:", "urfd:"), "unknown key `robot.urfd`. Did you mean `urdf`?"),
        (BASE + "lerning: {}", "Did you mean `learning`?"),
        (BASE + "  tool: {mas: 1}", "`robot.tool.mas`. Did you mean `mass`?"),
        (BASE.replace("arm", "boat"), "`robot.kind`: choose from arm, helicopter, car, segway"),
        (BASE.replace("robot.urdf", "gone.urdf"), "`robot.urdf`: there is no file"),
        (BASE + "  rate_hz: fast", "`robot.rate_hz`: Input should be a valid number"),
        (BASE + "  rate_hz: .nan", "`robot.rate_hz`"),
        (BASE + "  rate_hz: 100\n  rate_hz: 200", "line 5: `rate_hz` is given twice"),
        (BASE + "\trate_hz: 100", "line 4"),
        (BASE + "  rate_hz: !!python/object/apply:os.getpid []", "line 4"),
        (BASE + "  joints: [elbo]", "Did you mean `elbow`?"),
        (BASE + "  joints: [elbow, elbow]", "listed twice"),
        (BASE + "task: {goal: 1}", "`task.goal`: is for a robot with `robot.passive`"),
        (BASE + "task: {speed: 1}", "`task.speed` is only for the kind car"),
        (BASE + "  rate_hz: 20", "too low to track with an arm"),
        (BASE + "  tool: {link: top}", "`robot.tool.link`"),
        (BASE + "limits: {effort: [1, 2]}", "`limits.effort`: has 2 entries"),
        (BASE + "limits: {effort: {elbow: -1}}", "`limits.effort`: Input should be greater than 0"),
        (BASE + "limits: {effort: {elbo: 1}}", "Did you mean `elbow`?"),
        (BASE + "limits: {effort: 0.1}", "`task.home`: holding it takes"),
        (BASE + "limits: {position: {elbow: [2, 1]}}", "the lower end comes first"),
        (BASE + "limits: {position: {elbow: [3, 4]}}", "joint `elbow` has no range"),
        (BASE + "task: {home: 0}", "`task.home`: `elbow` is at 0"),
        (BASE + "learning: {episodes: 0}", "`learning.episodes`"),
    ],
)
def test_a_bad_config_gives_one_message_with_the_file_and_key(tmp_path, capsys, text, words):
    config = write_config(tmp_path)
    config.write_text(text)
    error = refusal(capsys, config)
    assert "robot.yaml" in error
    assert words in error


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("</robot>", "", ["not well-formed"]),
        ('effort="20"', 'effort="0"', ["`elbow`", "`limits.effort`"]),
        ('<limit lower="0.2" upper="2.5" effort="20" velocity="4"/>', "", ["`elbow`", "`limits.position`"]),
        ('name="turn" type="continuous"', 'name="turn" type="floating"', ["`turn` is floating"]),
        ('<child link="tip"/>', '<child link="top"/>', ["`flange`", "`top`"]),
        ('<child link="tip"/>', '<child link="slider"/>', ["`slider` has two parents"]),
        ('<link name="base"/>', '<link name="base"/><link name="loose"/>', ["`loose`"]),
        ('name="flange"', 'name="elbow"', ["two of joint `elbow`"]),
        ('<mass value="0.6"/>', '<mass value="-0.6"/>', ["`lower`", "negative"]),
        ('<mass value="0.6"/>', '<mass value="0,6"/>', ["lower", "0,6"]),
        ('<mass value="0.6"/>', '<mass value="nan"/>', ["not finite"]),
        ('<axis xyz="0.6 0 0.8"/>', '<axis xyz="0 0 0"/>', ["`elbow`", "<axis>"]),
        ('<axis xyz="0.6 0 0.8"/>', '<mimic joint="elbow"/>', ["`elbow` mimics"]),
    ],
)
def test_a_bad_urdf_gives_one_message_with_the_joint(tmp_path, capsys, old, new, words):
    assert old in TREE
    error = refusal(capsys, write_config(tmp_path, TREE.replace(old, new)))
    assert "robot.urdf" in error or "robot.yaml" in error
    assert all(word in error for word in words)


def test_a_singular_mass_matrix_names_the_joint_and_the_key_that_mends_it(tmp_path, capsys):
    spindle = '<link name="bit"/><joint name="spin" type="continuous">'
    spindle += '<parent link="tip"/><child link="bit"/><limit effort="1"/></joint>'
    urdf = TREE.replace("</robot>", f"{spindle}</robot>")
    error = refusal(capsys, write_config(tmp_path, urdf))
    assert "`spin` can move" in error
    assert "`robot.rotor_inertia`" in error
    assert main(["check", str(write_config(tmp_path, urdf, robot={"rotor_inertia": {"spin": 0.01}}))]) == 0


def test_a_config_as_typed_equals_the_clean_one(tmp_path):
    config = write_config(tmp_path, sim={"position_noise": 0.001})
    clean = load_setup(config).config
    typed = "# mine\r\nRobot:\r\n  KIND: Arm\r\n  urdf: robot.urdf\r\n  rate_hz: '200'\r\n"
    typed += "limits:\r\nsim: {position_noise: 1e-3}"
    config.write_text(typed, encoding="utf-8-sig")
    assert load_setup(config).config == clean


def test_xacro_is_expanded_with_arguments(tmp_path):
    head = '<robot name="tree" xmlns:xacro="http://www.ros.org/wiki/xacro"><xacro:arg name="load" default="1"/>'
    urdf = TREE.replace('<robot name="tree">', head).replace('value="0.2"', 'value="${2 * $(arg load)}"')
    rig = make_rig(tmp_path, urdf, robot={"xacro_arguments": {"load": 4}})
    assert rig.robot.mechanism.masses["tip"].mass == 8


def read_reference(folder, data, **sections):
    (folder / "move.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
    return write_config(folder, **{**SMALL, "task": {"reference": "move.csv"}, **sections})


def reference_states(folder, data):
    return build_task(Rig(load_setup(read_reference(folder, data)))).file.states


@pytest.mark.parametrize(
    "data",
    [
        MOVE.replace(",", ";").replace(".", ","),
        MOVE.replace(",", "\t"),
        "# " + MOVE.replace(",", "  "),
        MOVE.replace(",", " , ").replace("\n", "\r\n"),
        MOVE.replace("\n", "\r"),
        MOVE.upper().encode("utf-8-sig"),
        "My move, in time\n\n" + MOVE.replace("\n", "\n,,\n"),
        'note,elbow,"time",shoulder\n"a, b",1,100,0\n,1.25,101.5,0.5\nc,1,103,0',
    ],
)
def test_a_reference_as_saved_equals_the_clean_one(tmp_path, data):
    assert_array_equal(reference_states(tmp_path, data), reference_states(tmp_path, MOVE))


def test_a_reference_in_motion_gets_a_run_up_and_a_run_out(tmp_path):
    times = np.arange(0, 2.001, 0.01)
    states = reference_states(tmp_path, "time,shoulder,elbow\n" + "".join(f"{t},{np.sin(2 * t)},1\n" for t in times))
    assert_allclose(states[[0, -1], 2:], 0)
    assert_allclose(np.diff(states[:, 0]) / 0.005, (states[1:, 2] + states[:-1, 2]) / 2, atol=0.02)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ("", "no column `time`"),
        (MOVE.replace("elbow", "elbov"), "no column `elbow`. Did you mean `elbov`?"),
        (MOVE.replace("elbow", "elbow,elbow"), "two columns `elbow`"),
        (MOVE.replace(".", ","), "line 3: 6 cells under a header of 3"),
        (MOVE.replace("0.5", "half"), "line 3: `shoulder` is 'half'"),
        (MOVE.replace("1.5", "#DIV/0!"), "line 3: `time` is '#DIV/0!'"),
        (MOVE.replace("0.5", "nan"), "line 3: `shoulder` is not finite"),
        (MOVE.replace("1.5", "4"), "line 4: `time` does not rise"),
        (MOVE.replace("\n3,", "\n3000,"), "Is `time` in seconds?"),
        (MOVE.replace("0.5", "45"), "of `shoulder` is"),
        (MOVE.encode("utf-16"), "Save it as CSV in UTF-8"),
    ],
)
def test_a_bad_reference_gives_one_message_with_the_line(tmp_path, capsys, data, words):
    error = refusal(capsys, read_reference(tmp_path, data))
    assert "move.csv" in error
    assert words in error


@pytest.mark.parametrize("seed", range(20))
def test_random_moves_keep_the_limits_and_start_and_end_at_rest(tmp_path, seed):
    rig = make_rig(tmp_path, limits={"velocity": 0.7, "position": {"shoulder": [-0.1, 0.1]}, "acceleration": 2})
    states = build_task(rig).episode(np.random.default_rng(seed), rig.robot.home, seed % 2, None, 1.0)
    assert not rig.robot.limits.violated(states).any()
    assert np.abs(np.diff(states[:, 4:], axis=0)).max() <= 2 * rig.dt
    assert_allclose(states[[0, -1]], [rig.robot.home] * 2, atol=1e-9)
    assert np.ptp(states[:, :4], axis=0).min() > 0.01
