"""What the launch files share: their arguments, a robot's nodes, RViz and the exit status."""

import atexit
import difflib
import os
import posixpath
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_packages_with_prefixes
from launch.actions import DeclareLaunchArgument, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from robo_sim.core.errors import InputError
from robo_sim.core.parameter_rules import Rule
from robo_sim.core.parameters import CONTROLLER, RULES, SIM, Sources, merge_layers
from robo_sim.files.access import config_folder, expand_user, find_file_or_shipped
from robo_sim.files.parameter_files import defaults_file, read_node_section, select_parameters
from robo_sim.nodes.support.arguments import LAUNCH_ARGUMENTS
from robo_sim.simulation.resolve import resolve
from robo_sim.simulation.scenario import Scenario
from robo_sim.view.rviz import write_rviz_config

UNDER_NAV2 = "robo_sim_under_nav2"  # a launch configuration that nav2_stack sets

_TYPO_SIMILARITY = 0.85
_LAUNCH_ONLY_ARGUMENTS = {
    "params_file": "A parameter file, laid over the shipped one.",
    "robot": "A preset, such as turtlebot3_burger, laid under params_file.",
    "slam": "true for slam_toolbox, false for AMCL.",
    "nav2_params_file": "Nav2's parameter file; by default its stock one.",
    "use_composition": "false to run Nav2's nodes as separate processes.",
    "namespace": "The namespace of the nodes and their topics.",
    "rviz": "true or false; by default, true where RViz and a display exist.",
}


def arguments(*names: str) -> list[DeclareLaunchArgument]:
    """Declare launch arguments. One that is left empty changes nothing."""
    return [
        DeclareLaunchArgument(
            name,
            default_value="",
            description=_LAUNCH_ONLY_ARGUMENTS.get(name) or RULES[name].description,
        )
        for name in names
    ]


def given_parameters(context: Any) -> dict[str, Any]:
    """Return the launch arguments that are parameters, checked, and likely typos of them."""
    given = context.launch_configurations
    values = {
        name: rule.check(name, given[name]) for name, rule in RULES.items() if given.get(name)
    }
    # A likely typo is passed on, for the nodes to warn about; other names are a parent launch's.
    for name in given.keys() - RULES.keys():
        if difflib.get_close_matches(name.lower(), RULES, cutoff=_TYPO_SIMILARITY):
            values[name] = given[name]
    return merge_layers(values)


def node_options(context: Any) -> dict[str, Any]:
    """Return a Node's keyword arguments: its namespace, parameters and exit handler."""
    return Robots(context).options(_namespace_argument(context), given_parameters(context))


def each_robot(context: Any) -> list[dict[str, Any]]:
    """Return `node_options` for each robot of the scenario, in that robot's namespace."""
    scenario, root = launched_scenario(context), _namespace_argument(context)
    namespaces = (posixpath.join(root, scenario.namespace_of(name)) for name in scenario.robots)
    options = node_options(context)
    return [options | {"namespace": namespace.rstrip("/") or None} for namespace in namespaces]


def robot_view(context: Any) -> list[Node]:
    """Return RViz with a view of the scenario's robots, if it was asked for or can be shown."""
    if not _wants_rviz(context):
        return []
    scenario, view = launched_scenario(context), scratch_folder() / "robo_sim.rviz"
    write_rviz_config(view, scenario, under_nav2=UNDER_NAV2 in context.launch_configurations)
    first = scenario.namespace_of(next(iter(scenario.robots)))
    # RViz can show one tree of frames only.
    topics = ("tf", "tf_static") if scenario.parameters.namespaced_tf else ()
    remappings = [(f"/{topic}", posixpath.join(first, topic)) for topic in topics]
    return rviz(
        context, str(view), _namespace_argument(context), vars(scenario.parameters), remappings
    )


class Robots:
    """Creates robots' nodes, and ends the launch when one fails or all controllers are done."""

    def __init__(self, context: Any) -> None:
        self._files = _parameter_files(context)
        self._preset = context.launch_configurations.get("robot")
        self._controllers = 0

    def nodes(
        self, executables: Sequence[str], namespace: str, values: dict[str, Any]
    ) -> list[Node]:
        """Return these executables as one robot's nodes, and count any controller among them."""
        self._controllers += len(set(executables) & set(CONTROLLER))
        options = self.options(namespace, values)
        return [Node(package="robo_sim", executable=name, **options) for name in executables]

    def options(self, namespace: str, values: dict[str, Any]) -> dict[str, Any]:
        """Return a Node's keyword arguments. `values` override the parameter files."""
        parameters: list[Any] = [str(path) for path in self._files]
        if values:
            # As text, which the nodes read by the parameter table; launch would guess at types.
            texts = {key: ParameterValue(str(values[key]), value_type=str) for key in values}
            if self._preset and values.get("scenario_file"):  # to win over the scenario's
                texts["robot"] = ParameterValue(self._preset, value_type=str)
            parameters.append({**texts, LAUNCH_ARGUMENTS: True})
        return {
            "namespace": namespace or None,
            "parameters": parameters,
            "output": "screen",
            "on_exit": self._on_exit,
        }

    def _on_exit(self, event: Any, context: Any) -> list[Shutdown]:
        """End the launch if a node has failed, or the simulator or the last controller is done."""
        executable = Path(event.cmd[0]).stem
        if context.is_shutdown:
            return []
        if event.returncode:
            # Only an exception makes ros2 launch exit with a non-zero status.
            raise RuntimeError(f"{executable} failed with exit status {event.returncode}")
        if executable in SIM:
            return [Shutdown(reason="the scenario has ended")]
        if executable not in CONTROLLER:
            return []
        self._controllers -= 1
        return [] if self._controllers > 0 else [Shutdown(reason="the route has ended")]


def rviz(
    context: Any,
    view: str,
    namespace: str,
    values: dict[str, Any],
    remappings: Sequence[tuple[str, str]] = (),
) -> list[Node]:
    """Return RViz with a shipped view or another file, if it was asked for or can be shown."""
    if not _wants_rviz(context):
        return []
    sim_time = bool(values.get("use_sim_time") or values.get("lockstep"))
    return [
        Node(
            package="rviz2",
            executable="rviz2",
            namespace=namespace,
            arguments=["-d", str(config_folder() / view)],
            parameters=[{"use_sim_time": sim_time}],
            remappings=list(remappings),
        )
    ]


def _wants_rviz(context: Any) -> bool:
    """Return the `rviz` argument, or else whether RViz is installed and there is a display."""
    if asked := context.launch_configurations.get("rviz"):
        return bool(Rule(False, (), "").check("rviz", asked))
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return bool(has_display) and "rviz2" in get_packages_with_prefixes()


def scratch_folder() -> Path:
    """Create a temporary folder that is removed when the launch ends."""
    folder = tempfile.mkdtemp(prefix="robo_sim-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _parameter_files(context: Any) -> list[Path]:
    """Return the shipped defaults, any preset, and any params_file, which must exist."""
    given = context.launch_configurations
    user_file = given.get("params_file")
    preset = [find_file_or_shipped("robot", given["robot"])] if given.get("robot") else []
    files = [defaults_file(), *preset, *([expand_user(user_file)] if user_file else [])]
    if not os.path.isfile(files[-1]):
        raise InputError(f"params_file is {user_file}, but must be an existing file")
    return files


def launched_scenario(context: Any) -> Scenario:
    """Resolve the scenario that the simulator will run."""
    return resolve(launch_sources(context))


def launch_sources(context: Any) -> Sources:
    """Stack the simulator's values from each parameter file, and from the arguments."""
    pushed = context.launch_configurations.get("ros_namespace", "")  # by an including file
    node = posixpath.join(pushed, _namespace_argument(context), "sim_node")
    sections = [read_node_section(path, node) for path in _parameter_files(context)]
    defaults, *files = (select_parameters(section, "sim_node") for section in sections)
    given = {name: value for name, value in given_parameters(context).items() if name in RULES}
    if given.get("scenario_file") and (preset := context.launch_configurations.get("robot")):
        given["robot"] = preset
    return Sources(defaults, files, [given])


def _namespace_argument(context: Any) -> str:
    return str(context.launch_configurations.get("namespace", ""))
