"""The services of Gazebo Classic's gazebo_ros, with its names, types and status messages."""

import functools
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from std_srvs.srv import Empty

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose
from robo_sim.core.parameter_rules import abbreviate
from robo_sim.files.sdf.worlds import parse_model
from robo_sim.nodes.services.operations import Operations, ResetScope
from robo_sim.physics.models import pose_to_transform

try:
    from gazebo_msgs.srv import DeleteEntity, SpawnEntity
except ImportError:
    DeleteEntity = SpawnEntity = None


class GazeboServices:
    """Pause, reset, spawn and delete. One of our robots stands in for a spawned robot's model."""

    def __init__(self, operations: Operations) -> None:
        node = self._node = operations.node
        self._operations, self._simulation = operations, operations.simulation
        state_and_time = ResetScope.STATE | ResetScope.TIME
        services: dict[str, tuple[Any, Callable[[Any], str | None]]] = {
            "pause_physics": (Empty, lambda _: operations.pause()),
            "unpause_physics": (Empty, lambda _: operations.resume()),
            "reset_world": (Empty, lambda _: operations.reset(ResetScope.STATE)),
            "reset_simulation": (Empty, lambda _: operations.reset(state_and_time)),
        }
        if SpawnEntity is None:
            node.get_logger().warning(
                "gazebo_msgs is not installed: running without spawn_entity and delete_entity"
            )
        else:
            services["spawn_entity"] = (SpawnEntity, self._spawn)
            services["delete_entity"] = (DeleteEntity, self._delete)
        group = ReentrantCallbackGroup()  # a call may wait for a reset, which needs the others
        for name, (service_type, handler) in services.items():
            serve = functools.partial(self._serve, name, handler)
            node.create_service(service_type, name, serve, callback_group=group)

    async def _serve(
        self, name: str, handler: Callable[[Any], str | None], request: Any, response: Any
    ) -> Any:
        """Call a handler once any reset is over. A failure is logged too, since Empty hides it."""
        await self._operations.wait_for_reset()
        try:
            status, success = handler(request), True
        except InputError as error:
            status, success = str(error), False
            self._node.get_logger().warning(f"{name} failed: {status}")
        if not isinstance(response, Empty.Response):
            response.success, response.status_message = success, status
        return response

    def _spawn(self, request: Any) -> str:
        """Serve spawn_entity: add the XML's model as an obstacle or a robot. Return the status."""
        operations = self._operations
        frame = operations.resolve_pose(request.initial_pose, request.reference_frame)
        model = parse_model(request.xml, frame)
        name = request.name or operations.unique_name(model.name, allow_renaming=True)
        # The name of one of our own robots asks for that robot.
        is_ours = model.is_robot and name in self._simulation.scenario.robots
        if name in operations.aliases or (name in self._simulation and not is_ours):
            raise InputError(f"Entity [{name}] already exists.")
        if model.is_robot:
            namespace = request.robot_namespace.rstrip("/")
            warnings = [self._spawn_robot(name, model.spec.pose, namespace)]
        else:
            operations.spawn_obstacle(name, model.spec)
            warnings = list(model.warnings)
        for warning in warnings:
            self._node.warn(warning)
        return "; ".join([f"SpawnEntity: Successfully spawned entity [{name}]", *warnings])

    def _spawn_robot(self, name: str, pose: Pose, namespace: str) -> str:
        """Alias the scenario's robot of that name or namespace, and have it start at `pose`.

        If there is none, spawn a robot like the first. Return a warning for the client.
        """
        operations, scenario = self._operations, self._simulation.scenario
        if name in scenario.robots:
            robot = name
        else:
            robot = operations.robot_in_namespace(namespace)
            operations.unique_name(name)  # refuses a name that can't be one
        if not robot:
            operations.spawn_robot(name, scenario.parameters, pose_to_transform(pose), namespace)
            return f"{name} is a further robot like the first; its own description is not simulated"
        if robot in operations.aliases.values() or robot not in scenario.robots:
            raise InputError(f"a robot has these topics already: give {name} a robot_namespace")
        operations.alias_robot(robot, name, pose)
        return (
            f"the simulator's own robot stands in for {name}, and now starts there; "
            "its sizes and sensors come from the parameters, not from this description"
        )

    def _delete(self, request: Any) -> str:
        """Serve delete_entity: remove an entity for good, or a robot's alias. Return the status."""
        name, simulation = request.name, self._simulation
        deleted = f"Successfully deleted entity [{abbreviate(name, str)}]"
        if self._operations.aliases.pop(name, None):
            return f"{deleted}; the simulator's own robot stays, until a spawn puts it elsewhere"
        if name not in simulation:
            raise InputError(f"Entity [{abbreviate(name, str)}] does not exist")
        self._operations.delete(name)
        self._operations.editor.remove_from_scenario(name)  # in Gazebo no reset brings it back
        return deleted
