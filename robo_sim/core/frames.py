"""The names of the robot's TF frames and joints, and their validation."""

import functools
from collections import Counter

from robo_sim.core.errors import InputError

DEFAULT_ROBOT_NAME = "robot"  # the name of a robot that is given none

MAP_FRAME, TRUTH_FRAME = "map", "base_link_truth"

# Where x, y and yaw lie in a ROS message's covariance, which has six axes, row by row.
PLANAR_INDICES, PLANAR_DIAGONAL = [0, 1, 5, 6, 7, 11, 30, 31, 35], [0, 7, 35]


def wheel_frames(side: str, count: int) -> list[str]:
    """Return the frame names of the left or the right wheels, from front to back."""
    if count == 1:
        return [f"{side}_wheel"]
    return [f"{side}_wheel_{number}" for number in range(1, count + 1)]


def mount_joint(frame: str) -> str:
    """Return the name of the fixed joint that attaches a frame to its parent."""
    return f"{frame}_mount"


@functools.lru_cache(maxsize=16)  # each seed and each episode asks again
def validate_frame_names(
    named: tuple[tuple[str, str], ...], prefix: str, left: tuple[str, ...], right: tuple[str, ...]
) -> None:
    """Raise InputError if the frame and joint names can't form a TF tree.

    `named` pairs parameter names with frame names. `left` and `right` are the wheels' joint names.
    """
    frames, joints = dict(named), [*left, *right]
    texts = [*frames.items(), ("frame_prefix", prefix), *(("a joint", name) for name in joints)]
    for label, text in texts:
        if not text.isprintable():
            raise InputError(f"{label} is {text!a}, but must have no control characters")

    # The base and the sensors may share a frame, but all other frames must differ.
    body_frames = {name.lstrip("/") for key, name in frames.items() if key != "odom_frame_id"}
    body_frames.add("base_link")
    reserved = {MAP_FRAME: "the map", TRUTH_FRAME: "the true pose"}
    for side, count in (("left", len(left)), ("right", len(right))):
        reserved |= dict.fromkeys(wheel_frames(side, count), f"a {side} wheel")
    for key, name in frames.items():
        frame = name.lstrip("/")  # TF drops a leading slash
        if not frame.strip():
            raise InputError(f"{key} is empty, but a frame needs a name")
        is_shared = key == "odom_frame_id" and frame in body_frames
        if owner := reserved.get(frame, "the base or a sensor" if is_shared else ""):
            raise InputError(f"{key} is {name}, which is the frame of {owner}: choose another name")

    if "" in joints or max(Counter(joints).values()) > 1:
        raise InputError(
            f"the left wheel's joint is '{', '.join(left)}' and the right one's is "
            f"'{', '.join(right)}', but they must be different names"
        )
    for joint in sorted(set(joints) & set(map(mount_joint, {*body_frames, "base_footprint"}))):
        raise InputError(
            f"a wheel's joint is {joint}, which is also a frame's fixed joint: choose another name"
        )
