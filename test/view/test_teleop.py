from pytest import approx

from robo_sim import Parameters, Pose, Robot, Waypoint
from robo_sim.core.kinematics import inverse_kinematics
from robo_sim.view.live import KEY_TIMEOUT, Teleop


def test_keys_that_are_not_pressed_again_end_in_one_stop():
    teleop = Teleop(Parameters())
    assert not teleop.is_active
    teleop.set_keys(1, 1, now=10)
    command = teleop.update(Pose(), 0.02, now=10 + 0.9 * KEY_TIMEOUT)
    assert min(command) > 0
    assert max(inverse_kinematics(*command, 0.15)) <= 0.4
    assert teleop.update(Pose(), 0.02, now=10 + KEY_TIMEOUT) == (0, 0)
    assert not teleop.is_active


def test_it_drives_to_a_goal_and_releases_the_robot():
    robot, teleop = Robot(), Teleop(Parameters())
    teleop.set_goal(Waypoint(0.3, -0.3))
    while teleop.is_active and robot.time < 10:
        robot.command(*(command := teleop.update(robot.odom_pose, 0.02, now=0)))
        robot.world.step(0.02)
    assert (teleop.is_active, command) == (False, (0, 0))
    assert robot.odom_pose[:2] == approx((0.3, -0.3), abs=0.02)


def test_without_a_pose_it_stands_and_keeps_its_goal():
    teleop = Teleop(Parameters())
    teleop.set_goal(Waypoint(1, 0))
    assert [teleop.update(belief, 0.1, now=0).speed > 0 for belief in (Pose(), None, Pose())] == [
        True,
        False,
        True,
    ]


def test_a_key_cancels_a_goal():
    teleop = Teleop(Parameters())
    teleop.set_goal(Waypoint(1, 0))
    teleop.set_keys(0, 0, now=0)
    assert (teleop.update(Pose(), 0.02, now=0), teleop.is_active) == ((0, 0), False)
