"""Recognises the parameter files of other packages: a drive controller's, and Nav2's."""

import re
from collections.abc import Iterator
from typing import Any

from robo_sim.core.parameters import ALL

Flat = dict[str, Any]  # values by their dotted names, which start with the node's

_MOST_NODES = 100  # each costs a pass through the file
_WHEEL_KEY = re.compile(r"(.*?)\.?\b(wheel_separation|wheels\.separation|left_wheel(_names)?)")
# Under /** only these tell a controller from robo_sim, which shares the wheels' names with it.
_ONLY_A_CONTROLLERS = re.compile(
    r"(linear\.x|angular\.z|wheels)\..*|type|use_stamped_vel|open_loop|position_feedback|left_wheel"
    r"|wheels_per_side|(pose|twist)_covariance_diagonal|publish_limited_velocity"
    r"|velocity_rolling_window_size|tf_frame_prefix(_enable)?"
)
_NAV2_NODE = re.compile(
    r"\b(amcl|(local|global)_costmap|(controller|planner)_server|velocity_smoother|bt_navigator)\."
)


def flattened(tree: dict[Any, Any]) -> Flat:
    """ROS takes nested and dotted names alike. ROS 1's files have no ros__parameters."""

    def leaves(branch: dict[Any, Any], above: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
        for key, value in branch.items():
            names = above if key == "ros__parameters" else (*above, key)
            if isinstance(value, dict):
                yield from leaves(value, names)
            else:
                yield ".".join(names), value

    return dict(leaves(tree, ()))


def controllers_in(flat: Flat) -> dict[str, Flat]:
    """The values of each node that has a drive's wheels, by its name. The fullest comes first."""
    nodes = dict.fromkeys(match[1] for key in flat if (match := _WHEEL_KEY.fullmatch(key)))
    controllers: dict[str, Flat] = {}
    for node in list(nodes)[:_MOST_NODES]:
        start = f"{node}." if node else ""
        values = {key.removeprefix(start): flat[key] for key in flat if key.startswith(start)}
        name = re.split(r"[./]", node)[-1]
        if name not in ("", "*", "**", *ALL) or any(map(_ONLY_A_CONTROLLERS.fullmatch, values)):
            controllers[node] = values
    return dict(sorted(controllers.items(), key=lambda item: -len(item[1])))


def is_nav2(flat: Flat) -> bool:
    """Whether it has a section for one of Nav2's main nodes."""
    return any(map(_NAV2_NODE.search, flat))
