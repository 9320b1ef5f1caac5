"""The services of Gazebo Classic's gazebo_ros, with its names, types and status messages."""

import functools
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from std_srvs.srv import Empty

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Pose
from robo_sim.core.parameter_rules import shown
from robo_sim.files.sdf.worlds import parse_model
from robo_sim.nodes.services.operations import Operations, Reset
from robo_sim.nodes.support.base import BaseNode
from robo_sim.physics.models.model import pose_to_transform

try:
    from gazebo_msgs.srv import DeleteEntity, SpawnEntity
except ImportError:
    DeleteEntity = SpawnEntity = None


class ClassicServices:
    """A robot's model is not simulated: one of our robots stands in for it, under its name."""

    def __init__(self, node: BaseNode, operations: Operations) -> None:
        self._node, self._operations, self._world = node, operations, operations.simulation
        services: dict[str, tuple[Any, Callable[[Any], str | None]]] = {
            "pause_physics": (Empty, lambda _: operations.pause()),
            "unpause_physics": (Empty, lambda _: operations.resume()),
            "reset_world": (Empty, lambda _: operations.reset(Reset.STATE)),
            "reset_simulation": (Empty, lambda _: operations.reset(Reset.STATE | Reset.TIME)),
        }
        if SpawnEntity is None:
            node.get_logger().warning(
                "gazebo_msgs is not installed: running without spawn_entity and delete_entity"
            )
        else:
            services["spawn_entity"] = (SpawnEntity, self._spawn)
            services["delete_entity"] = (DeleteEntity, self._delete)
        group = ReentrantCallbackGroup()  # a call may wait for a reset, which needs the others
        for name, (kind, handler) in services.items():
            serve = functools.partial(self._serve, name, handler)
            node.create_service(kind, name, serve, callback_group=group)

    async def _serve(
        self, name: str, handler: Callable[[Any], str | None], request: Any, response: Any
    ) -> Any:
        """A failure is logged too, since Empty can't tell of it and many clients don't look."""
        await self._operations.until_restarted()
        try:
            status, success = handler(request), True
        except InputError as error:
            status, success = str(error), False
            self._node.get_logger().warning(f"{name} failed: {status}")
        if not isinstance(response, Empty.Response):
            response.success, response.status_message = success, status
        return response

    def _spawn(self, request: Any) -> str:
        """Without a name it has the model's own, with a number if that is taken."""
        operations = self._operations
        frame = operations.frame_of(request.initial_pose, request.reference_frame)
        model = parse_model(request.xml, frame)
        name = request.name or operations.free_name(model.name, may_rename=True)
        # The name of one of our own robots asks for that robot.
        is_ours = model.is_robot and name in self._world.scenario.robots
        if name in operations.stand_ins or (name in self._world and not is_ours):
            raise InputError(f"Entity [{name}] already exists.")
        if model.is_robot:
            remarks = [
                self._spawn_robot(name, model.plan.pose, request.robot_namespace.rstrip("/"))
            ]
        else:
            operations.spawn_model(name, model.plan)
            remarks = list(model.warnings)
        for remark in remarks:
            self._node.warn(remark)
        return "; ".join([f"SpawnEntity: Successfully spawned entity [{name}]", *remarks])

    def _spawn_robot(self, name: str, pose: Pose, namespace: str) -> str:
        """The robot of that name or namespace goes there. If there is none, a further one comes."""
        operations, scenario = self._operations, self._world.scenario
        if name in scenario.robots:
            robot = name
        else:
            robot = operations.wiring.owner_of(namespace)
            operations.free_name(name)  # refuses a name that can't be one
        if not robot:
            operations.spawn_robot(name, scenario.parameters, pose_to_transform(pose), namespace)
            return f"{name} is a further robot like the first; its own description is not simulated"
        if robot in operations.stand_ins.values() or robot not in scenario.robots:
            raise InputError(f"a robot has these topics already: give {name} a robot_namespace")
        operations.stand_in(robot, name, pose)
        return (
            f"the simulator's own robot stands in for {name}, and now starts there; "
            "its sizes and sensors come from the parameters, not from this description"
        )

    def _delete(self, request: Any) -> str:
        name, world = request.name, self._world
        deleted = f"Successfully deleted entity [{shown(name, str)}]"
        if self._operations.stand_ins.pop(name, None):
            return f"{deleted}; the simulator's own robot stays, until a spawn puts it elsewhere"
        if name not in world:
            raise InputError(f"Entity [{shown(name, str)}] does not exist")
        self._operations.delete(name)
        self._operations.editor.remove_from_scenario(name)  # in Gazebo no reset brings it back
        return deleted
