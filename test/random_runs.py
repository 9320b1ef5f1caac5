"""Seeded random scenarios, each with a control law's source."""

import numpy as np

LAW = """
import math
elapsed = 0.0

def steer(pose, goal, dt):
    global elapsed
    elapsed += dt
    if {pause[0]} < elapsed < {pause[1]}:
        return 0.0, 0.0
    error = math.remainder(math.atan2({y} - pose.y, {x} - pose.x) - pose.yaw, math.tau)
    return {speed}, {gain} * error + {weave} * math.sin(2.0 * elapsed)
"""
RADIUS = 0.1


def random_run(seed):
    """A scenario's keys, and the law. Things lie about the straight way to the goal."""
    random = np.random.default_rng(seed)

    def draw(low, high):
        return round(float(random.uniform(low, high)), 3)

    x, y = draw(1, 1.8), draw(-0.4, 0.4)
    obstacles = {
        "post": {"circle": draw(0.05, 0.2), "pose": [draw(0.5, 1.3), draw(0.15, 0.9)]},
        "crate": {
            "box": [draw(0.1, 0.3), draw(0.1, 0.3)],
            "pose": [draw(0.5, 1.3), draw(-1, -0.2)],
        },
    }
    for name in ("anna", "bert")[: random.integers(3)]:
        aim = complex(draw(0, x), draw(-0.2, 0.2))
        heading = np.exp(1j * random.choice([0, draw(0, 6.28), draw(0, 6.28)]))
        ends = aim - draw(2.2, 3) * heading, aim + 20 * heading
        path = [[float(end.real), float(end.imag)] for end in ends]
        obstacles[name] = {"circle": draw(0.1, 0.2), "path": path, "speed": draw(0.4, 1.2)}
    expect = {"reach": [x, y], "tolerance": draw(0.05, 0.3), "within": int(random.integers(5, 12))}
    expect |= {"collisions": 1} if random.random() < 0.3 else {}
    expect |= {"clearance": draw(0.02, 0.2)} if random.random() < 0.5 else {}
    tree = {"seed": seed, "robot_radius": RADIUS, "obstacles": obstacles, "expect": expect}
    tree["control_rate"] = int(random.choice([5, 20, 50]))
    stop = draw(0, 4)
    pause = (stop + 1e-4, stop + 1e-4 + random.choice([0, 2]))
    values = {"speed": draw(0.15, 0.35), "gain": draw(0.5, 3), "weave": draw(0, 0.6)}
    return tree, LAW.format(x=x, y=y, pause=pause, **values)
