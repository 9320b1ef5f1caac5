"""RoboSim/Navigate-v0: Gymnasium's contract, and what happens in an episode."""

import math
import warnings

import numpy as np
import pytest
from pytest import approx

from robo_sim import InputError, Robot, load_parameters

from maps import write_world
from policies import NAME, episode, make, towards_the_goal
from viewer import replay_in
from worlds import EVENTFUL, write_scenario

gymnasium = pytest.importorskip("gymnasium")

ACROSS = {"start": (0, -0.7, 0), "goal": (2, -0.7)}  # nothing of `room` is in the way
FLAWS = {"slip_probability": (0, 0.2), "scan_noise_std": (0, 0.03), "scan_beams_spread": (0, 9)}


def standing(_observation):
    return [0, 0]


@pytest.mark.parametrize("values", [{}, {"scenario": "corridor", "randomize": FLAWS}])
def test_it_passes_gymnasiums_env_checker(values):
    from gymnasium.utils.env_checker import check_env

    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*WARN")
        check_env(make(render_mode="rgb_array", **values).unwrapped)


def test_a_seed_repeats_whatever_came_before(write):
    def run(env, seed):
        steps = episode(env, seed=seed)
        return [(*step[0].tolist(), *step[1:4], *step[4]["true_pose"]) for step in steps]

    values = {"scenario": write("all.yaml", EVENTFUL), "randomize": FLAWS}
    fresh, used = make(**values), make(**values)
    other = run(used, 2)
    assert run(fresh, 1) == run(used, 1) != other


def test_the_parameter_seed_stands_for_that_of_the_first_reset():
    seeded, plain = make(seed=7), make()
    goals = [seeded.reset()[1]["goal"].tolist() for _ in range(2)]
    assert goals == [plain.reset(seed=seed)[1]["goal"].tolist() for seed in (7, None)]
    assert goals[0] != goals[1]


def test_the_vector_wrappers_run_alike_through_several_episodes():
    def run(mode, **options):
        values = {"scan_beams": 8, "randomize": {"slip_loss": (0, 1)}, "max_episode_steps": 15}
        envs = gymnasium.make_vec(NAME, 2, mode, options, **values)
        try:
            observations, ends = [envs.reset(seed=3)[0]], 0
            for _ in range(40):
                actions = np.array([towards_the_goal(row) for row in observations[-1]])
                observation, _, terminated, truncated, info = envs.step(actions)
                observations.append(observation)
                ends += sum(terminated | truncated)
        finally:
            envs.close()
        assert (ends, info["true_pose"].shape) == (4, (2, 3))
        return np.array(observations)

    together = run("sync")
    assert np.array_equal(together, run("async", context="spawn"))
    alone = make(scan_beams=8, randomize={"slip_loss": (0, 1)}).reset(seed=4)[0]
    assert np.array_equal(together[0, 1], alone)


def test_it_is_the_bare_robot_with_the_parameters_in_info():
    env = make(robot="turtlebot3_waffle", randomize={"left_wheel_scale": (0.9, 1.1)})
    drawn = env.reset(seed=0, options=ACROSS)[1]["parameters"]
    parameters = load_parameters(robot="turtlebot3_waffle", map="room", control_rate=10, **drawn)
    robot = Robot(parameters)
    for _ in range(30):
        info = env.step([0.5, -3.0])[4]
        robot.command(0.5 * parameters.max_linear_speed, -parameters.max_angular_speed)
        robot.world.step(0.1)
    assert (tuple(info["true_pose"]), tuple(info["odom_pose"])) == (
        robot.true_pose,
        robot.odom_pose,
    )
    assert (info["time"], robot.true_pose != robot.odom_pose) == (3, True)


def test_reaching_the_goal_pays_for_the_distance_less_the_time():
    steps = episode(make(), **ACROSS)
    _, _, terminated, truncated, info = steps[-1]
    assert (terminated, truncated, info["is_success"], info["collided"]) == (
        True,
        False,
        True,
        False,
    )
    assert info["distance"] == approx(math.dist(info["true_pose"][:2], (2, -0.7)))
    assert info["distance"] <= 0.2 < steps[-2][4]["distance"]
    assert sum(step[1] for step in steps) == approx(2 - info["distance"] - 0.05 * info["time"] + 5)


def test_a_collision_ends_it_and_costs():
    _, reward, terminated, _, info = episode(make(), start=(-1.5, 0, 3.14), goal=(-3, 0))[-1]
    assert (terminated, info["collided"], info["is_success"]) == (True, True, False)
    assert (info["true_pose"][0], reward) == (approx(-2 + 0.09, abs=1e-3), approx(-5, abs=0.03))


def test_the_scenario_gives_the_time_limit_the_tolerance_and_the_steps_length(tmp_path):
    expect = [{"reach": [9, 9], "tolerance": 0.5, "within": 12}, {"reach": [1, 1], "within": 3}]
    env = make(scenario=write_scenario(tmp_path / "a.yaml", control_rate=4, expect=expect))
    steps = episode(env, standing)
    assert (len(steps), steps[-1][2:4], env.metadata["render_fps"]) == (48, (False, True), 4)
    assert episode(env, **ACROSS)[-1][4]["distance"] == approx(0.475, abs=0.025)
    assert len(episode(make(scan_beams=1), standing)) == 600


def test_the_truth_never_reaches_the_observation(tmp_path):
    """On an empty plane, a robot that is carried off can't tell."""
    runs = [
        episode(make(scenario=write_scenario(tmp_path / "a.yaml", **tree)), standing, **ACROSS)
        for tree in (
            {"expect": {"within": 2}},
            {"expect": {"within": 2}, "events": [{"at": 1, "move": "robot", "to": [5, 5, 1]}]},
        )
    ]
    assert np.array_equal(*([step[0] for step in steps] for steps in runs))
    assert runs[1][-1][4]["true_pose"].tolist() == [5, 5, 1]
    assert [step[1] for step in runs[1]] == approx([-0.005] * 20)  # nor is it paid for that


def test_a_slow_or_failed_lidar_leaves_its_last_scan(tmp_path):
    events = [{"at": 1.05, "fail": "scan"}]
    path = write_scenario(tmp_path / "a.yaml", map="room", scan_rate=5, events=events)
    ahead = [step[0][0] for step in episode(make(scenario=path), **ACROSS)]
    assert (np.flatnonzero(np.diff(ahead)) + 2).tolist() == [2, 4, 6, 8, 10]


def test_the_other_robots_drive_their_routes():
    """West comes down the corridor, where the learner stands in its way."""
    steps = episode(make(scenario="corridor"), standing, start=(1, 0.25, 0), goal=(3, 0))
    distances = [0.5 / step[0][0] - 0.5 for step in steps[80:] if step[0][0]]
    assert min(distances) == approx(0.09, abs=0.02)
    assert not steps[-1][4]["collided"]


def test_each_episode_draws_its_parameters_evenly():
    ranges = {
        "motor_gain": (0.5, 1),
        "scan_beams": [10, 12],
        "scan_pose": [(0, 0, -1), (0.1, 0, 1)],
    }
    env = make(randomize=ranges, scan_beams=10)
    env.reset(seed=0)
    resets = [env.reset() for _ in range(100)]
    assert all(observation in env.observation_space for observation, _ in resets)
    gains, beams, poses = ([info["parameters"][name] for _, info in resets] for name in ranges)
    assert np.quantile(gains, (0, 0.5, 1)) == approx((0.5, 0.75, 1), abs=0.05)
    assert set(beams) == {10, 11, 12}
    assert np.ptp(poses, axis=0) == approx((0.1, 0, 2), rel=0.1)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"scan_beam": 3}, "did you mean scan_beams"),
        ({"randomize": ["slip_loss"]}, "must map names"),
        ({"randomize": {"slip": (0, 1)}}, "unknown parameter slip"),
        ({"randomize": {"slip_loss": 0.5}}, r"must be \(low, high\)"),
        ({"randomize": {"slip_loss": "01"}}, r"must be \(low, high\)"),
        ({"randomize": {"slip_loss": (0, 2)}}, "slip_loss is 2, but must be"),
        ({"randomize": {"slip_loss": (1, 0)}}, "low must not be above high"),
        ({"randomize": {"gyro_scale": (-1, 1)}}, "can't pass through 0"),
        ({"randomize": {"slip_length": (0, 0.01)}}, "must be 0 or at least"),
        ({"randomize": {"scan_range_min": (0, 2), "scan_range_max": (1, 3)}}, "must be below"),
        ({"randomize": {"map": ("room", "office")}}, "not a number"),
        ({"randomize": {"physics_rate": (100, 200)}}, "all episodes share it"),
        ({"randomize": {"kp": (1, 2)}}, "controller that the policy replaces"),
        ({"max_linear_acceleration": 1}, "set max_wheel_acceleration"),
        ({"control_rate": 1}, "cmd_vel_timeout would stop"),
        ({"waypoints": [1, 0, -2.2, 0]}, "at x -2.2, y 0 the robot has no room"),
        (
            {"initial_pose": [-1.8, 0, 0], "randomize": {"robot_radius": (0.1, 0.21)}},
            "inside a wall",
        ),
        ({"randomize": {"seed": (0, 9)}}, "each episode draws its own"),
    ],
)
def test_a_bad_setting_is_refused_before_any_training(values, words):
    with pytest.raises(InputError, match=words):
        make(**values)


def test_a_bad_action_or_option_is_refused_and_changes_nothing():
    env = make()
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([0, 0])
    env.reset(seed=0)
    for action in ([0, math.nan], [math.inf, 0], [1], [[1, 0]], [[1], [0]], 1, None, "up"):
        with pytest.raises(InputError, match="two finite numbers"):
            env.step(action)
    with pytest.raises(InputError, match="the only ones are start and goal"):
        env.reset(options={"target": (1, 0)})
    with pytest.raises(InputError, match="with no yaw"):
        env.reset(options={"goal": (1, 0, 3)})
    with pytest.raises(InputError, match="inside a wall"):
        env.reset(options={"start": (-2, 0), "goal": (0, 0)})
    assert env.step([0, 0])[4]["time"] == 0.1


def test_missing_models_of_a_world_are_refused_unless_allowed(tmp_path):
    path = tmp_path / "a.world"
    write_world(path, crate=(1, 1, 0.5, 1, 1, 1))
    missing = "<include><uri>model://shelf</uri></include></world>"
    path.write_text(path.read_text().replace("</world>", missing))
    with pytest.raises(InputError, match="shelf"):
        make(map=path)
    with pytest.warns(UserWarning, match="shelf"):
        make(map=path, allow_missing_models=True)


@pytest.mark.parametrize(("clearance", "is_success"), [(0.1, True), (0.3, False)])
def test_success_needs_the_scenarios_clearance_too(write, clearance, is_success):
    post = "obstacles: {post: {circle: 0.1, pose: [0.5, 0.4]}}"  # 0.21 m from the body
    env = make(scenario=write("a.yaml", f"{post}\nexpect: {{clearance: {clearance}}}"))
    env.reset(seed=0, options={"start": (0, 0, 0), "goal": (1.2, 0)})
    while not (outcome := env.step((1, 0)))[2]:
        assert not outcome[3]
    assert (outcome[4]["is_success"], outcome[1] > 4) == (is_success, is_success)
    assert env.unwrapped.verdict().unmet == ["clearance"] * (not is_success)


def test_a_rendered_frame_has_the_robot_and_the_goal_where_they_are():
    env = make(render_mode="rgb_array")
    env.reset(seed=0, options=ACROSS)
    for _ in range(50):
        info = env.step([1, 0])[4]
    picture = env.render().astype(int)

    def middle_of(colour):
        """The view is 6 m wide, about the middle of the way."""
        rows, columns = np.nonzero(np.abs(picture - colour).max(axis=2) < 3)
        return 1 + 6 * (np.median(columns) / 512 - 0.5), -0.7 - 6 * (np.median(rows) / 512 - 0.5)

    assert picture.shape == (512, 512, 3)
    assert middle_of((213, 94, 0)) == approx(info["true_pose"][:2], abs=0.03)
    assert middle_of((153, 216, 199)) == approx(ACROSS["goal"], abs=0.03)


def test_the_replay_is_the_episode_and_leaves_it_as_it_was(write, tmp_path):
    env, twin = (make(scenario=write("all.yaml", EVENTFUL), randomize=FLAWS) for _ in range(2))
    info, _ = (episode(item, seed=1)[-1][4] for item in (env, twin))
    env.unwrapped.show().save(tmp_path / "episode.html")
    replay = replay_in(tmp_path / "episode.html")
    time, last = replay["tracks"]["poses"][-1]
    assert (time, last["robots"]["first"]["truth"][:2]) == (
        info["time"],
        approx(info["true_pose"][:2], abs=1e-4),
    )
    assert [target["place"] for target in replay["scene"]["targets"]] == [info["goal"].tolist()]
    assert replay["tracks"]["scans"][0][1]["first"]["steps"]
    assert np.array_equal(env.step([1, 0])[0], twin.step([1, 0])[0])
