"""Recognizes the parameter files of other packages: a drive controller's, and Nav2's."""

import re
from collections.abc import Iterator
from typing import Any

from robo_sim.core.parameters import ALL

FlatParameters = dict[str, Any]  # values by their dotted names, which start with the node's

_MAX_NODES = 100  # each costs a pass through the file
_WHEEL_KEY = re.compile(r"(.*?)\.?\b(wheel_separation|wheels\.separation|left_wheel(_names)?)")
# Under /** only these tell a controller from robo_sim, which shares the wheels' names with it.
_CONTROLLER_ONLY_KEY = re.compile(
    r"(linear\.x|angular\.z|wheels)\..*|type|use_stamped_vel|open_loop|position_feedback|left_wheel"
    r"|wheels_per_side|(pose|twist)_covariance_diagonal|publish_limited_velocity"
    r"|velocity_rolling_window_size|tf_frame_prefix(_enable)?"
)
_NAV2_NODE = re.compile(
    r"\b(amcl|(local|global)_costmap|(controller|planner)_server|velocity_smoother|bt_navigator)\."
)


def flatten_parameters(tree: dict[Any, Any]) -> FlatParameters:
    """Flatten nested parameters to dotted names, dropping ros__parameters, which ROS 1 lacks."""

    def leaves(branch: dict[Any, Any], prefix: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
        for key, value in branch.items():
            names = prefix if key == "ros__parameters" else (*prefix, key)
            if isinstance(value, dict):
                yield from leaves(value, names)
            else:
                yield ".".join(names), value

    return dict(leaves(tree, ()))


def find_controllers(flat: FlatParameters) -> dict[str, FlatParameters]:
    """The parameters of each drive controller by its node's name, the one with most first."""
    nodes = dict.fromkeys(match[1] for key in flat if (match := _WHEEL_KEY.fullmatch(key)))
    controllers: dict[str, FlatParameters] = {}
    for node in list(nodes)[:_MAX_NODES]:
        prefix = f"{node}." if node else ""
        values = {key.removeprefix(prefix): flat[key] for key in flat if key.startswith(prefix)}
        name = re.split(r"[./]", node)[-1]
        if name not in ("", "*", "**", *ALL) or any(map(_CONTROLLER_ONLY_KEY.fullmatch, values)):
            controllers[node] = values
    return dict(sorted(controllers.items(), key=lambda item: -len(item[1])))


def is_nav2_config(flat: FlatParameters) -> bool:
    return any(map(_NAV2_NODE.search, flat))
