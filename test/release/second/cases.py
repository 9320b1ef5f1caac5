"""What release 2 added: presets, maps, the lidar, floors, scores and bags.

results.json holds what it gave for these, and for fixture_runs.py. Its Burger and Waffle had wrong
footprints, so the cases that run into a wall use other bodies.
"""

import robo_sim

ROVER, HALL = "--params stored/rover.yaml", "--map stored/hall.yaml"
COMMANDS = [
    "run --params stored/shipped.yaml",
    "run --robot turtlebot3_burger",
    "run --robot turtlebot3_waffle --route figure_eight --set seed=2",
    "run --robot turtlebot4 --route zigzag --set use_gyro=true",
    "run --robot turtlebot4 --map room --set waypoints=5,0",
    "run --map office --set robot_radius=0.12 --set waypoints=0,2.5",
    f"run {ROVER} {HALL} --set waypoints=1,0,1,3",
    "run --map room --set floor=puddle --set waypoints=1,0,1,1,3,1.5,3,0",
    f"run {ROVER} --set floor=stored/oil.yaml",
    "run --route stored/stops.csv --set control_jitter=0.01 --set seed=4",
    "run --params stored/flawed.yaml --params stored/calibration.yaml",
    "route stored/stops.csv",
    "map room",
    "map office",
    "map stored/hall.yaml",
    "drift --runs 40 --robot turtlebot3_burger",
    "drift --runs 4 --distance 1 --set floor=stored/oil.yaml",
    f"drift --runs 3 --distance 2.5 {ROVER} {HALL}",
    "sweep kp 2 8 --by slip_loss 0.9 0.2 --seeds 3 --set waypoints=0.6,0.3",
    "sweep robot turtlebot4 turtlebot3_waffle --route stored/stops.csv",
    "replay stored/drive",
    "replay stored/drive --params stored/calibration.yaml",
]
CALIBRATIONS = ["calibrate stored/drive"]


def presets():
    names = ("turtlebot3_burger", "turtlebot3_waffle", "turtlebot4")
    found = {name: dict(vars(robo_sim.load_parameters(robot=name))) for name in names}
    for name in names[:2]:
        del found[name]["footprint"], found[name]["scan_height"]
    return found


def scans():
    taken = []
    for files, values in (
        ((), {"map": "room", "scan_beams": 24}),
        ((), {"map": "office", "robot": "turtlebot4", "scan_beams": 30, "seed": 1}),
        ((), {"map": "room", "robot": "turtlebot3_burger", "scan_beams": 20}),
        (("stored/rover.yaml",), {"map": "stored/hall.yaml"}),
    ):
        robot = robo_sim.Robot(robo_sim.load_parameters(*files, **values))
        for _ in range(2):
            robot.drive(0.3, 0.5, 1.5)
            taken.append(robot.scan().tolist())
    return taken


def collisions():
    states = []
    for files, values in (((), {"robot_radius": 0.2}), (("stored/rover.yaml",), {})):
        robot = robo_sim.Robot(robo_sim.load_parameters(*files, map="stored/hall.yaml", **values))
        for drive in ((1, 1, 6), (-0.5, 0.5, 0.5), (-1, -0.9, 8), (0.4, 0.5, 1)):
            robot.drive(*drive)
            states.append([robot.collisions, *robot.true_pose, *robot.odom_pose])
    return states


def scores():
    parameters = robo_sim.load_parameters(map="room", max_odometry_error=0.05)
    result = robo_sim.run_mission("stored/stops.csv", parameters)
    names = ("true_misses", "true_miss_max", "true_cross_track_max", "collisions", "failed")
    return {name: getattr(result, name) for name in (*names, "duration", "waypoints")}


CALLS = [presets, scans, collisions, scores]
