"""nav2.launch.py on the real Nav2, where that is installed."""

import math
import os
import re
import shutil
import signal

import pytest
from ament_index_python.packages import get_packages_with_prefixes
from geometry_msgs.msg import PoseWithCovarianceStamped, Twist
from rcl_interfaces.srv import GetParameters

from graph import LATCHED, pose_of
from helpers import ROOT

pytestmark = pytest.mark.skipif(
    not (shutil.which("ros2") and "nav2_bringup" in get_packages_with_prefixes()),
    reason="the ros2 command or Nav2 is not installed",
)


def launch(graph, *arguments, file=ROOT / "launch/nav2.launch.py"):
    return graph.run("ros2", "launch", file, "rviz:=false", *arguments)


def bring_up(graph, *arguments, **options):
    """Waits for both lifecycle managers: launch_ros prints a traceback if it is ended sooner."""
    launched = launch(graph, *arguments, **options)
    graph.until(lambda: launched.log.count("Managed nodes are active") == 2)
    return launched


@pytest.mark.parametrize("folder", ["launch", "test/release/second/launch"])
def test_amcl_starts_where_the_robot_does_and_a_reset_brings_it_back(graph, folder):
    start, words = (-1.0, 0.5), ("initial_pose:=[-1,0.5,0]", "enable_stamped_cmd_vel:=false")
    bring_up(graph, *words, file=ROOT / folder / "nav2.launch.py")
    estimates = graph.listen(PoseWithCovarianceStamped, "/amcl_pose", LATCHED)
    talker, forward = graph.talker(Twist, "/cmd_vel"), Twist()
    forward.linear.x = 0.2

    def from_start():
        return math.dist(pose_of(estimates[-1])[:2], start)

    graph.until(lambda: estimates)
    assert from_start() < 0.1
    graph.repeat_until(lambda: talker.publish(forward), lambda: from_start() > 1.0)
    talker.publish(Twist())
    told = graph.listen(PoseWithCovarianceStamped, "/initialpose")
    graph.until(lambda: graph.node.count_publishers("/initialpose"))
    assert graph.call("/sim_node/reset").success
    graph.until(lambda: told and from_start() < 0.1)


def test_the_users_type_of_cmd_vel_wins_on_both_sides(graph):
    bring_up(graph, "enable_stamped_cmd_vel:=true")
    for node in ("/sim_node", "/controller_server"):
        got = graph.call(f"{node}/get_parameters", GetParameters, names=["enable_stamped_cmd_vel"])
        assert [value.bool_value for value in got.values] == [True]


def test_the_launch_fails_when_nav2s_container_dies(graph):
    launched = bring_up(graph)
    started = r"component_container\S*]: process started with pid \[(\d+)]"
    os.kill(int(re.search(started, launched.log)[1]), signal.SIGKILL)
    assert graph.exit_status(launched) == 1
    assert "Nav2's component_container" in launched.log


@pytest.mark.parametrize(
    ("argument", "said"), [("lockstep:=true", "lock-step"), ("namespace:=rover", "namespace")]
)
def test_what_nav2_cannot_do_is_refused(graph, argument, said):
    launched = launch(graph, argument)
    assert (graph.exit_status(launched), said in launched.log) == (1, True)
    assert "process started" not in launched.log
