"""What release 1's users can rely on. results.json holds what it gave for these."""

import math

import robo_sim

LOG = "stored/mission.csv"
COMMANDS = [
    "run",
    "run --route zigzag --set seed=7",
    "run --route figure_eight --set use_gyro=true",
    "run --params stored/robot.yaml",
    "run --params stored/shipped.yaml",
    "run --params stored/flawed.yaml --params stored/calibration.yaml",
    "run --route stored/route.csv --set control_rate=30 --set encoder_latency=0.03",
    "run --route stored/route.yaml --set command_latency=0.05 --set initial_pose=0.1,-0.2,2",
    "route stored/route.csv",
    "route stored/route.yaml",
    "drift --runs 50",
    "drift --runs 20 --route square --set seed=11",
    "drift --runs 3 --distance 1 --set use_gyro=true",
    "drift --runs 20 --duty 0.3 --params stored/flawed.yaml",
    "sweep kp 0.5 4 40",
    "sweep slip_probability 0 0.3 --route stored/route.csv",
    f"replay {LOG}",
    f"replay {LOG} --set use_gyro=true",
    f"replay {LOG} --params stored/calibration.yaml",
    "timing stored/timing.csv --rate 50",
    "budget --rate 100 --work 0.0018 --sensor-delay 0.06",
]
CALIBRATIONS = [
    f"calibrate {LOG}",
    "calibrate stored/ends.csv --side 1",
    "calibrate stored/ends.csv --side 1 --method umbmark",
]


def mission():
    result = robo_sim.run_mission([(0.5, 0), (0.5, 0.5, 3.0)], robo_sim.load_parameters(seed=3))
    names = ("reached", "total", "duration", "true_pose", "odom_pose", "end_error", "waypoints")
    rows = {name: column[::100].tolist() for name, column in result.columns().items()}
    return {name: getattr(result, name) for name in (*names, "cross_track_max")} | rows


def own_controller():
    def steer(pose, goal, dt):
        error = math.remainder(math.atan2(goal.y - pose.y, goal.x - pose.x) - pose.yaw, math.tau)
        return (0.2 if abs(error) < 0.2 else 0.0), 3.0 * error + dt

    result = robo_sim.run_mission("square", controller=steer)
    return [result.reached, result.duration, *result.true_pose, *result.odom_pose]


def bare_robot():
    states = []
    for values in ({"seed": 5}, {"use_gyro": True}, {"control_rate": 30}):
        robot = robo_sim.Robot(robo_sim.Parameters(**values))
        for drive in ((0, 0, 1), (0.5, 0.5, 2), (-0.3, 0.4, 0.713), (0, 0, 0.001), (1, 0.2, 1)):
            robot.drive(*drive)
            states.append([robot.time, *robot.true_pose, *robot.odom_pose, *robot.ticks])
    return states


def stored_parameters():
    files = ("stored/robot.yaml", "stored/calibration.yaml")
    return vars(robo_sim.load_parameters(*files, kp=2))


CALLS = [mission, own_controller, bare_robot, stored_parameters]
