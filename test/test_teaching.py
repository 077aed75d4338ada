"""What takeovers, teachers and demonstrations teach."""

import json
import shutil

import numpy as np
import pytest
import scipy.linalg
from conftest import ROOT, SMALL, bundled_rig, contents, make_rig, write_bundled, write_config

from robot_learning.cli.main import main
from robot_learning.config.loading import load_setup
from robot_learning.control.aversion import GOOD, Aversion, bend
from robot_learning.control.features import FARTHEST, SECTORS, image_features, scan_features
from robot_learning.control.published import first_version
from robot_learning.control.rig import Rig
from robot_learning.control.skill import Skill
from robot_learning.control.style import style_gains, styled_move
from robot_learning.control.teachers import build_teacher
from robot_learning.errors import InputError
from robot_learning.learning.drill import Drill
from robot_learning.learning.interventions import learn_aversion
from robot_learning.methods.teaching.aggrevate import aggrevate, aggrevated
from robot_learning.methods.teaching.cloning import clone
from robot_learning.methods.teaching.inverse import learn_style
from robot_learning.methods.teaching.shown import Shown
from robot_learning.methods.teaching.simile import simile
from robot_learning.records.episode import Episode
from robot_learning.records.messages import Controller, Fault
from robot_learning.records.opinions import Opinions
from robot_learning.runs.run import Run
from robot_learning.simulation.plants import build_plant
from robot_learning.simulation.surroundings import BEAMS, SWEEP, Surroundings
from robot_learning.tasks.build import build_task
from robot_learning.workflows.lessons import mean_score, teaching_figures, try_lesson
from robot_learning.workflows.plots import draw_takeovers
from robot_learning.workflows.scripted.wishes import draw_wishes
from robot_learning.workflows.train import train

CAR = {"task": {"speed": 3.0}, "learning": {"episodes": 1}}


@pytest.fixture(scope="module")
def flown(tmp_path_factory):
    """A helicopter whose scripted operator wants it out of a ball."""
    folder = tmp_path_factory.mktemp("flown")
    list(train(bundled_rig(folder, "helicopter", sim={"operator": True}, learning={"episodes": 4}), folder / "run", 1))
    return Run(folder / "run")


def test_takeovers_teach_the_way_round_and_neither_filter_nor_policy_fights_it(flown):
    rig, (first, *_, last) = flown.rig, flown.episodes
    task = build_task(rig)
    wishes = draw_wishes(rig, task, flown.seed)
    assert wishes.intrusion(task.draw(None).states[:, :3]) > 0.5
    assert (len(first.takeovers), len(last.takeovers), last.fault) == (1, 0, Fault.NONE)
    assert wishes.intrusion(last.streams["state"][:, :3]) == 0
    assert (last.streams["trust"].min(), last.streams["filtered"].any()) == (1, False)
    assert rig.rms_error(last) < 0.03
    assert all(flown.version(n).part("aversion") for n in flown.last_update().lineage[1:])
    assert teaching_figures(flown, flown.version(), task, flown.episodes)["operator_seconds"] < 15
    assert "taught to avoid" in draw_takeovers(flown, flown.episodes, flown.version())["map"]


def test_discarding_a_takeover_forgets_it_and_taking_it_back_restores_it(flown, tmp_path, capsys):
    folder = shutil.copytree(flown.folder, tmp_path / "run")
    taken = [str(episode.number) for episode in flown.episodes if episode.takeovers]
    assert main(["episodes", str(folder), "--exclude", *taken]) == 0
    assert not Run(folder).version().part("aversion")
    capsys.readouterr()
    assert main(["episodes", str(folder), "--include", *taken, "--good", "4", "--prefer", "4", "1", "--json"]) == 0
    assert Run(folder).version().part("aversion")
    assert json.loads(capsys.readouterr().out)[3]["opinion"] == "good, better than 1"
    before = contents(folder)
    for wrong in (["--good", "9"], ["--good", "2", "--bad", "2"], ["--prefer", "2", "2"]):
        assert main(["episodes", str(folder), *wrong]) == 2
    assert contents(folder) == before


def flight(rig, number, aside, person=slice(0), fault=Fault.NONE):
    """Return an episode along x, that is `aside` metres to the left in its middle, and the pass that it was of."""
    x = np.linspace(0, 20, 500)
    meant, went = (
        rig.robot.flight(np.c_[x, y * np.exp(-((x - 10) ** 2) / 4), 5 + 0 * x], 0 * x, rig.dt) for y in (0, aside)
    )
    controllers, faults = np.full(500, int(Controller.POLICY)), np.r_[np.zeros(499, int), fault]
    controllers[person] = Controller.PERSON
    streams = {"state": went, "desired": meant, "controller": controllers, "fault": faults, "sent": np.ones((500, 4))}
    return Episode(number, "simulated", rig.dt, streams), meant


@pytest.mark.parametrize("aside", [-1.0, 0.6])
def test_a_pass_bends_to_the_persons_side_about_as_far_and_nowhere_else(flown, aside):
    episode, meant = flight(flown.rig, 1, aside, slice(150, 350))
    offsets = bend(flown.rig, learn_aversion(flown.rig, {1: episode}, Opinions()), meant)
    assert 0.8 < offsets[250, 1] / aside < 1.25
    assert (offsets[:, 1] / aside > -1e-3).all()
    assert np.abs(offsets[:, 2]).max() + np.abs(offsets[[0, 20, -60, -1]]).max() < 0.01


def test_a_stop_raises_the_cost_and_never_sends_the_robot_where_nobody_led_it(flown):
    rig, (episode, meant) = flown.rig, flight(flown.rig, 1, 0.0, fault=Fault.STOP_BUTTON)
    aversion = learn_aversion(rig, {1: episode.part(slice(None))}, Opinions())
    assert aversion.features(meant[-1:, :3]) @ aversion.heights > 3 * GOOD
    assert bend(rig, aversion, meant) is None
    assert learn_aversion(rig, {1: flight(rig, 1, 0.0)[0]}, Opinions()) is None


def test_preferring_the_unbent_pass_undoes_a_takeover(flown):
    rig = flown.rig
    episodes = {1: flight(rig, 1, 1.0, slice(150, 350))[0], 2: flight(rig, 2, 1.0)[0], 3: flight(rig, 3, 0.0)[0]}

    def cost(opinions):
        aversion = learn_aversion(rig, episodes, opinions) or Aversion(
            np.zeros((1, 3)), np.ones(1), np.zeros(1), *[0] * 3
        )
        return (aversion.features(np.array([[10, 0, 5.0]])) @ aversion.heights).item()

    assert cost(Opinions(good=[3], bad=[2])) < 0.25 * cost(Opinions())
    assert cost(Opinions(preferred=[(3, 2)])) < 0.5 * cost(Opinions())


def test_a_bent_line_keeps_the_car_on_its_track_and_within_its_grip(tmp_path):
    rig = bundled_rig(tmp_path, "car")
    task, weights = build_task(rig), rig.robot.parameters.nominal
    states = task.draw(None, weights).states
    bump = 5 * np.exp(-(((np.arange(len(states)) - 400) / 60) ** 2))
    bent = task.bent(states, np.outer(bump, [-np.sin(states[400, 2]), np.cos(states[400, 2]), 0]), weights)
    off = np.linalg.norm(bent[:, None, :2] - task.track.points, axis=2).min(axis=1)
    assert 0.7 < off.max() < 1.1 - 0.155
    assert np.abs(np.hypot(bent[:, 3], bent[:, 4]) * bent[:, 5]).max() < 0.35 * 9.81


def test_the_simulated_scan_agrees_with_a_circles_geometry():
    angles = np.linspace(0, 2 * np.pi, 2001)
    world = Surroundings((3 * np.c_[np.cos(angles), np.sin(angles)],), np.random.default_rng(0))
    beams = 0.5 + np.linspace(-SWEEP / 2, SWEEP / 2, BEAMS)
    exact = np.sqrt(9 - np.sin(beams) ** 2) - np.cos(beams)
    assert np.nanmax(np.abs(world.scan(np.array([1, 0, 0.5])) - exact)) < 0.1
    left, right = np.split(world.image(np.array([0, 2.3, 0]))[:, :, 0].astype(float), 2, axis=1)
    assert left.mean() > right.mean() + 5  # The nearer wall, which is bright, fills more of its side.


def test_a_scans_features_do_not_depend_on_how_it_is_laid_out():
    def ranges(angles):
        return 2 + np.sin(angles)

    usual = scan_features(ranges(np.linspace(-2.35, 2.35, 1080)), -2.35, 4.7 / 1079, 0.1, 10)
    turn = np.linspace(2 * np.pi, 0, 360, endpoint=False)
    spoilt = np.where(np.arange(360) % 7, ranges(turn), np.resize([np.nan, 0.0, 65.5], 360))
    assert scan_features(spoilt, 2 * np.pi, -np.pi / 180, 0.1, 10) == pytest.approx(usual, abs=0.02)
    assert scan_features(np.full(99, np.inf), -3, 0.06, 0.1, 10) == pytest.approx(np.full(SECTORS, np.log(FARTHEST)))
    assert scan_features(np.full(99, np.nan), -3, 0.06, 0.1, 10) is None
    pixels = np.random.default_rng(0).uniform(0, 100, (16, 32, 1))
    assert image_features(2 * pixels.repeat(2, 0).repeat(2, 1) + 9) == pytest.approx(image_features(pixels))
    assert image_features(0 * pixels) is None


def test_a_car_learns_to_drive_unseen_tracks_from_its_scan(tmp_path):
    teaching = {"method": "dagger", "sees": "Scan", "demonstrations": 1, "rounds": 1}
    list(train(rig := bundled_rig(tmp_path, "car", teaching=teaching, **CAR), tmp_path / "run", 2))
    run, plant = Run(tmp_path / "run"), build_plant(rig.setup, rig.robot, 2)
    assert [episode.lesson for episode in run.episodes] == [False, True, True]
    assert run.version().part("skill")["centre"].shape == (SECTORS,)
    score = mean_score(rig, [try_lesson(rig, build_task(rig), plant, run.version(), 2, i) for i in range(2)])
    assert score["finished"] == 1
    assert score["rms_error"] < 0.1


def test_a_policy_that_leaves_its_course_is_stopped_on_the_track(tmp_path):
    rig = bundled_rig(tmp_path, "car", teaching={"method": "cloning"}, **CAR)
    straight = clone(
        [Shown(np.zeros((50, 16)), np.tile([2.5, 0.0], (50, 1)), np.zeros(50, bool))],
        rig.pilot.most,
        False,
        np.random.default_rng(0),
    )
    version = first_version(rig)
    version = type(version)(**vars(version) | {"taught": {f"skill/{name}": own for name, own in straight.items()}})
    episode = try_lesson(rig, build_task(rig), build_plant(rig.setup, rig.robot, 0), version, 0, 0)
    assert episode.fault == Fault.ERROR_TOO_LARGE
    assert np.abs(rig.deviations(episode.streams["state"], episode.streams["desired"])).max() < 0.6


def test_hg_dagger_takes_a_persons_corrections_as_labels_and_doubts_what_it_has_not_seen():
    rng = np.random.default_rng(0)
    near, far = rng.uniform(-1, 1, (600, 1)), rng.uniform(1.5, 2, (30, 1))
    data = [Shown(near, 0.2 * near, np.zeros(600, bool)), Shown(far, np.full((30, 1), -0.5), np.ones(30, bool))]
    skill = Skill(clone(data, np.ones(1), False, rng))
    skill.begin(np.zeros((3, 1)))
    motions, doubts = skill.act(np.array([[0.5], [1.8], [-5.0]]), 0.0)
    assert motions[:2, 0] == pytest.approx([0.1, -0.5], abs=0.05)
    assert doubts[2] > 3 * doubts[0]


def test_a_recurrent_policy_learns_what_only_the_past_shows():
    rng = np.random.default_rng(0)
    seen = rng.uniform(-1, 1, (2000, 1))
    labels = 0.5 * np.roll(seen, 2, axis=0)

    def error(recurrent):
        skill = Skill(clone([Shown(seen, labels, np.zeros(2000, bool))], np.ones(1), recurrent, rng, members=1))
        return np.std([skill.act(row[None], 0.0)[0][0] for row in seen[:200]] - labels[:200])

    assert error(True) < 0.3 * error(False)


def test_simile_is_smoother_than_cloning_on_noisy_observations_and_as_right():
    rng, wave = np.random.default_rng(0), np.sin(0.05 * np.arange(1200))[:, None]
    seen = np.hstack([wave, np.roll(wave, -5, axis=0)]) + rng.normal(0, 0.03, (1200, 2))
    data = [Shown(seen, 0.5 * wave + rng.normal(0, 0.1, (240, 1)).repeat(5, axis=0), np.zeros(1200, bool))]

    def measured(weights):
        skill = Skill(weights)
        motions = np.array([skill.act(row[None], 0.0)[0][0] for row in seen[:400]])
        return np.diff(motions, 2, axis=0).std(), np.std(motions - 0.5 * wave[:400])

    (jerk, error), (cloned_jerk, cloned_error) = (
        measured(simile(data, np.ones(1), rng)),
        measured(clone(data, np.ones(1), False, rng)),
    )
    assert jerk < 0.6 * cloned_jerk
    assert error < 1.2 * cloned_error


@pytest.mark.parametrize("method", ["natural", "plain", "aggrevate"])
def test_the_cost_to_go_leads_past_a_poor_teacher(tmp_path, method):
    shutil.copy(ROOT / "docs/my_teacher.py", tmp_path)
    (tmp_path / "track.csv").write_text(
        "\n".join(f"{6 * np.cos(a)},{3.5 * np.sin(a)},1.1,1.1" for a in np.arange(0, 6.27, 0.05))
    )
    sections = {
        "teaching": {"method": "aggrevated", "teacher": "my_teacher:pursue"},
        "task": {"speed": 2.0, "reference": "track.csv"},
    }
    rig, rng = bundled_rig(tmp_path, "car", **sections), np.random.default_rng(0)
    teacher, drill = build_teacher(rig, first_version(rig)), Drill.drawn(rig, build_task(rig), first_version(rig), rng)

    def run(act):
        drill.begin(16, np.random.default_rng(1))
        rows = [(seen := drill.observe(), motions := act(seen), drill.step(motions)) for _ in range(100)]
        return [np.concatenate(part) for part in zip(*rows, strict=True)]

    seen, labels, costs = run(lambda _: teacher.motions(drill.course, drill.states, drill.rows))
    weights = clone(data := [Shown(seen, labels, np.zeros(len(seen), bool))], rig.pilot.most, False, rng, members=1)
    if method == "aggrevate":
        weights = aggrevate(weights, data, drill, teacher, 1, rng)
    else:
        weights = aggrevated(weights, drill, teacher, method == "natural", rng)
    (skill := Skill(weights)).begin(np.zeros((16, 2)))
    assert run(lambda own: skill.act(own, 0.0)[0])[2].mean() < 0.9 * costs.mean()


def test_a_styles_gains_solve_the_riccati_equation_and_its_moves_keep_the_limits():
    weights = np.array([[9.0, 2.0, 0.5], [4.0, 30.0, 1.0]])
    for own, gains in zip(weights, style_gains(weights), strict=True):
        P = scipy.linalg.solve_continuous_are(np.eye(2, k=1), np.eye(2)[:, 1:], np.diag(own[:2]), own[2:, None])
        assert gains == pytest.approx(P[1] / own[2])
    left = styled_move(weights, np.array([2.0, -1.0]), 0.01, np.full(2, 0.8), np.full(2, 1.5))
    assert left[[0, -1]] == pytest.approx(np.array([[2, -1], [0, 0]]), abs=1e-4)
    assert np.abs(np.diff(left, axis=0)).max() / 0.01 < 0.81
    assert np.abs(np.diff(left, 2, axis=0)).max() / 0.01**2 < 1.51


@pytest.mark.parametrize("method", ["maxent", "apprenticeship"])
@pytest.mark.parametrize("seed", range(3))
def test_inverse_optimal_control_finds_a_cost_as_good_as_the_demonstrators(method, seed):
    rng, dt, free = np.random.default_rng(seed), 0.01, np.full(2, 1e3)
    true = np.c_[rng.uniform(2, 30, 2), rng.uniform(0, 6, 2), np.ones(2)]

    def move(style, offsets):
        return np.hstack([left := styled_move(style, offsets, dt, free, free), np.gradient(left, dt, axis=0)])

    def cost(style):
        e, v = np.split(move(style, np.ones(2)), 2, axis=1)
        return (true * np.stack([e**2, v**2, np.gradient(v, dt, axis=0) ** 2], axis=2)).sum()

    shown = [
        (own := move(true, rng.uniform(-1, 1, 2))) + rng.normal(0, [1e-4, 1e-4, 5e-3, 5e-3], own.shape)
        for _ in range(6)
    ]
    assert cost(learn_style(shown, dt, method, 0.05)) < 1.03 * cost(true)


@pytest.fixture(scope="module")
def guided(tmp_path_factory):
    """A log of positions alone, of an arm that was led from rest to rest."""
    rng, poses = np.random.default_rng(0), [np.tile([0, 0.8], (100, 1))]
    for _ in range(14):
        goal = rng.uniform(-0.6, 0.6, 2) + np.array([0, 0.8])
        left = styled_move(
            np.tile([9.0, 3.0, 1.0], (2, 1)), poses[-1][-1] - goal, 0.005, np.full(2, 1.2), np.full(2, 9)
        )
        poses.append(goal + np.vstack([left, np.zeros((120, 2))]))
    path, rows = tmp_path_factory.mktemp("guided") / "guided.csv", np.vstack(poses)
    np.savetxt(path, np.c_[0.005 * np.arange(len(rows)), rows], delimiter=",", header="t,a,b", comments="")
    return path


@pytest.mark.parametrize("method", ["fail", "maxent"])
def test_a_log_of_states_alone_teaches_and_is_never_fitted(tmp_path, guided, method):
    sections = {
        "teaching": {"method": method, "demonstrations": 0, "rounds": 0},
        "log": {"time": "t", "position": ["a", "b"]},
    }
    config = write_config(tmp_path, **SMALL | sections | {"learning": {"episodes": 2}})
    list(train(rig := Rig(load_setup(config)), folder := tmp_path / "run", 1))
    before = Run(folder).model.weights
    assert main(["import", str(config), str(guided), "--run", str(folder)]) == 2
    assert main(["import", str(config), str(guided), "--run", str(folder), "--demonstration"]) == 0
    run = Run(folder)
    figures = teaching_figures(run, run.version(), build_task(rig), run.driven())
    assert (run.model.weights == before).all()
    if method == "fail":
        assert figures["taught"]["finished"] == 1
    else:
        assert style_gains(run.version().taught["style"]) == pytest.approx(np.array([[3, 3], [3, 3]]), rel=0.2)
        assert set(figures["style"]["elbow"]) == {"error", "speed", "acceleration"}


def test_a_persons_demonstration_becomes_the_reference(tmp_path):
    teaching = {"method": "maxent", "teacher": "person", "demonstrations": 1}
    config = write_config(
        tmp_path, **SMALL | {"learning": {"episodes": 1}, "teaching": teaching, "sim": {"operator": True}}
    )
    list(train(Rig(load_setup(config)), tmp_path / "run", 1))
    assert main(["export", str(tmp_path / "run"), "-o", str(tmp_path / "move.csv")]) == 0
    assert main(["export", str(tmp_path / "run"), "-o", str(tmp_path / "other.csv"), "--episode", "7"]) == 2
    shown = Run(tmp_path / "run").episodes[-1]
    states = build_task(make_rig(tmp_path, robot=SMALL["robot"], task={"reference": "move.csv"})).draw(None).states
    assert shown.lesson
    assert states[[0, -1], :2] == pytest.approx(shown.streams["state"][[0, -1], :2], abs=0.01)


@pytest.mark.parametrize("name", ["car", "helicopter"])
def test_a_vehicles_episode_becomes_its_track_or_path(tmp_path, flown, name):
    if name == "car":
        list(train(bundled_rig(tmp_path, "car", **CAR), tmp_path / "run", 1))
    run = Run(tmp_path / "run") if name == "car" else flown
    assert main(["export", str(run.folder), "-o", str(tmp_path / "way.csv")]) == 0
    states = build_task(bundled_rig(tmp_path, name, task={"reference": "way.csv"})).draw(None).states
    apart = np.linalg.norm(states[::5, None, :2] - run.episodes[-1].streams["state"][:, :2], axis=2)
    assert apart.min(axis=1).max() < 0.3


@pytest.mark.parametrize(
    ("name", "teaching", "words"),
    [
        ("car", {"method": "dagger", "teacher": "person"}, "use `hg_dagger`"),
        ("car", {"method": "fail", "sees": ["scan"]}, "practises in the model"),
        ("car", {"method": "maxent"}, "an arm's moves"),
        ("car", {"sees": ["scan"]}, "has no lessons"),
        ("car", {"method": "dagger", "teacher": "math:hypot"}, "is called as function"),
        ("car", {"method": "dagger", "teacher": "numpy:subtract"}, "must return 2 numbers"),
        ("car", {"method": "cloning", "teacher": "person"}, "has no person"),
        ("helicopter", {"method": "dagger", "sees": ["camera"]}, "only on the car"),
        ("cartpole", {"method": "dagger"}, "could steer"),
    ],
)
def test_what_cannot_be_taught_is_refused_with_the_remedy(tmp_path, name, teaching, words):
    with pytest.raises(InputError, match=words):
        next(train(Rig(load_setup(write_bundled(tmp_path, name, teaching=teaching))), tmp_path / "run"))
