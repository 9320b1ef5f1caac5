"""The names of the robot's frames and joints, and whether they make a tree."""

from collections import Counter
from collections.abc import Mapping, Sequence

from robo_sim.core.errors import InputError

ONLY_ROBOT = "robot"  # the name of a robot that is given none

MAP, TRUTH_LINK = "map", "base_link_truth"

# Where x, y and yaw lie in a ROS message's covariance, which has six axes, row by row.
PLANAR, DIAGONAL = [0, 1, 5, 6, 7, 11, 30, 31, 35], [0, 7, 35]


def wheel_frames(side: str, count: int) -> list[str]:
    """The frames of the left or the right wheels, from front to back."""
    if count == 1:
        return [f"{side}_wheel"]
    return [f"{side}_wheel_{number}" for number in range(1, count + 1)]


def mount_joint(frame: str) -> str:
    """The fixed joint by which a frame hangs."""
    return f"{frame}_mount"


def check_names(
    frames: Mapping[str, str], prefix: str, left: Sequence[str], right: Sequence[str]
) -> None:
    """`frames` are by their parameters' names; `left` and `right` are the wheels' joints."""
    joints = [*left, *right]
    texts = [*frames.items(), ("frame_prefix", prefix), *(("a joint", name) for name in joints)]
    for meaning, text in texts:
        if not text.isprintable():
            raise InputError(f"{meaning} is {text!a}, but must have no control characters")

    # The base and the sensors may share a frame, but no other two things may.
    on_the_body = {name.lstrip("/") for key, name in frames.items() if key != "odom_frame_id"}
    on_the_body.add("base_link")
    taken = {MAP: "the map", TRUTH_LINK: "the true pose"}
    for side, count in (("left", len(left)), ("right", len(right))):
        taken |= dict.fromkeys(wheel_frames(side, count), f"a {side} wheel")
    for key, name in frames.items():
        frame = name.lstrip("/")  # TF drops a leading slash
        if not frame.strip():
            raise InputError(f"{key} is empty, but a frame needs a name")
        is_shared = key == "odom_frame_id" and frame in on_the_body
        if owner := taken.get(frame, "the base or a sensor" if is_shared else ""):
            raise InputError(f"{key} is {name}, which is the frame of {owner}: choose another name")

    if "" in joints or max(Counter(joints).values()) > 1:
        raise InputError(
            f"the left wheel's joint is '{', '.join(left)}' and the right one's is "
            f"'{', '.join(right)}', but they must be different names"
        )
    for joint in sorted(set(joints) & set(map(mount_joint, {*on_the_body, "base_footprint"}))):
        raise InputError(f"a wheel's joint is {joint}, which holds a frame: choose another name")
