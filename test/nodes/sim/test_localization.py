"""The simulator beside a localiser of the user's, which the probe plays here."""

import pytest
from geometry_msgs.msg import PoseWithCovarianceStamped, TransformStamped
from nav_msgs.msg import Odometry
from pytest import approx
from tf2_msgs.msg import TFMessage

from graph import CONTROLLER, ODOMETRY, RELIABLE, SIM, pose_of, seconds_of


@pytest.mark.parametrize("teleport", [False, True])
def test_a_reset_publishes_initialpose_at_once_and_again_after_the_old_scans(graph, teleport):
    values = {"map": "room", "map_to_odom": "none", "initial_pose": [0.5, -0.5, 2.0]}
    told, truth = (
        graph.listen(PoseWithCovarianceStamped, "initialpose"),
        graph.listen(Odometry, "ground_truth"),
    )
    graph.start(SIM, **values, teleport_on_initialpose=teleport, scan_rate=2)
    graph.start(ODOMETRY, **values), graph.start(CONTROLLER, **values)
    graph.until(lambda: truth and pose_of(truth[-1]).y > -0.4)
    assert told == []
    graph.call(f"{SIM}/reset")
    graph.until(lambda: len(told) == 2 and seconds_of(truth[-1]) > seconds_of(told[1]) + 0.3)
    first, second = told
    assert (first.header.frame_id, pose_of(first)) == ("map", approx((0.5, -0.5, 2.0)))
    assert seconds_of(second) - seconds_of(first) >= 1.0
    nearest = min(truth, key=lambda item: abs(seconds_of(item) - seconds_of(second)))
    assert pose_of(second) == approx(pose_of(nearest), abs=0.05)
    assert 0 < second.pose.covariance[0] == second.pose.covariance[35] < 0.01


@pytest.mark.long
def test_a_localizer_that_stays_far_from_the_truth_is_warned_of(graph):
    values = {"map_to_odom": "none", "initial_pose": [6.0, 4.0, 0.0], "frame_prefix": "lost/"}
    sim, _ = graph.start(SIM, **values), graph.start(ODOMETRY, **values)
    odometry, talker = graph.listen(Odometry, "odom"), graph.talker(TFMessage, "/tf", RELIABLE)
    link = TransformStamped(child_frame_id="lost/odom")
    link.header.frame_id, link.transform.translation.x = "map", 0.3

    def send():
        talker.publish(TFMessage(transforms=[link]))

    graph.repeat_until(send, lambda: len(odometry) > 150)
    assert "localiser" not in sim.log
    link.transform.translation.x, link.transform.translation.y = -3.0, -4.0
    graph.repeat_until(send, lambda: "localiser is far from the truth: 5.00 m" in sim.log)
    assert "x 6.00, y 4.00" in sim.log
