"""What release 3 added: scenarios, mazes, Gazebo's worlds, twins, MCAP, Gymnasium and `check`.

results.json holds what it gave for these.
"""

import pytest

import robo_sim

COMMANDS = [
    "run --params stored/shipped.yaml",
    "run --scenario stored/yard.yaml",
    "run --scenario stored/yard.yaml --set seed=5",
    "run --scenario corridor",
    "map stored/yard.yaml",
    "run --map stored/maze.txt --set waypoints=1,0,1,-1,2,-1,2,0",
    "map stored/maze.txt --set maze_cell=0.4",
    "map stored/store.world --robot turtlebot3_burger",
    "run --map stored/store.world --set waypoints=1.5,0,1.5,0.8",
    "run --params stored/twin.yaml --map room",
    "replay stored/drive.mcap",
    "check stored/lab.yaml stored/laws.py:steer --seeds 2",
]
CALIBRATIONS = []


def twins_parameters():
    return dict(vars(robo_sim.load_parameters("stored/twin.yaml")))


def scans():
    taken = []
    for files, values in (
        ((), {"map": "stored/store.world"}),
        ((), {"map": "stored/maze.txt"}),
        (("stored/twin.yaml",), {"map": "room"}),
    ):
        robot = robo_sim.Robot(robo_sim.load_parameters(*files, scan_beams=20, **values))
        for _ in range(2):
            robot.drive(0.3, 0.5, 1.0)
            taken.append([str(round(each, 6)) for each in robot.scan().tolist()])
    return taken


def episode():
    gymnasium = pytest.importorskip("gymnasium", reason="the optional gymnasium is not installed")
    flaws = {"slip_probability": (0.02, 0.08), "scan_noise_std": (0, 0.02)}
    name = "robo_sim.learning:RoboSim/Navigate-v0"
    environment = gymnasium.make(name, map="room", scan_beams=8, randomize=flaws)
    steps = [environment.reset(seed=3)[0].tolist()]
    for number in range(30):
        observation, *outcome, _ = environment.step((0.8, 0.5 - number / 30))
        steps.append([*observation.tolist(), *outcome])
    return steps[::5]


CALLS = [twins_parameters, scans, episode]
