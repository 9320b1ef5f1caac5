from pytest import approx

from robo_sim import Parameters, Pose, Robot, Waypoint
from robo_sim.core.kinematics import inverse_kinematics
from robo_sim.view.live import KEYS_HOLD, Pilot


def test_keys_that_are_not_pressed_again_end_in_one_stop():
    pilot = Pilot(Parameters())
    assert not pilot.is_driving
    pilot.press(1, 1, now=10)
    command = pilot.command(Pose(), 0.02, now=10 + 0.9 * KEYS_HOLD)
    assert min(command) > 0
    assert max(inverse_kinematics(*command, 0.15)) <= 0.4
    assert pilot.command(Pose(), 0.02, now=10 + KEYS_HOLD) == (0, 0)
    assert not pilot.is_driving


def test_it_drives_to_a_goal_and_lets_go():
    robot, pilot = Robot(), Pilot(Parameters())
    pilot.go_to(Waypoint(0.3, -0.3))
    while pilot.is_driving and robot.time < 10:
        robot.command(*(command := pilot.command(robot.odom_pose, 0.02, now=0)))
        robot.world.step(0.02)
    assert (pilot.is_driving, command) == (False, (0, 0))
    assert robot.odom_pose[:2] == approx((0.3, -0.3), abs=0.02)


def test_without_a_belief_it_stands_and_keeps_its_goal():
    pilot = Pilot(Parameters())
    pilot.go_to(Waypoint(1, 0))
    assert [pilot.command(belief, 0.1, now=0).speed > 0 for belief in (Pose(), None, Pose())] == [
        True,
        False,
        True,
    ]


def test_a_key_ends_the_way_to_a_goal():
    pilot = Pilot(Parameters())
    pilot.go_to(Waypoint(1, 0))
    pilot.press(0, 0, now=0)
    assert (pilot.command(Pose(), 0.02, now=0), pilot.is_driving) == ((0, 0), False)
