"""The standard's services for entities. Each fills in its response, or raises InputError."""

import math
import re
import signal
import string
import warnings
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Quaternion, Vector3
from simulation_interfaces.msg import Bounds, EntityCategory, EntityState, Spawnable

from robo_sim.core.errors import InputError
from robo_sim.core.geometry import Floats
from robo_sim.core.parameter_rules import shown
from robo_sim.core.parameters import MAX_COORDINATE, Parameters
from robo_sim.files.access import list_shipped
from robo_sim.files.parameter_stack import load_parameters
from robo_sim.nodes.services.operations import WORLD, Operations
from robo_sim.nodes.services.refusal import RefusalError
from robo_sim.nodes.services.resources import spawnable_in
from robo_sim.nodes.support.messages import time_message
from robo_sim.simulation.entities import Entity, EntityKind, quaternion_from_matrix, robot_bounds

CATEGORIES = {
    EntityKind.ROBOT: EntityCategory.CATEGORY_ROBOT,
    EntityKind.MOVING_OBSTACLE: EntityCategory.CATEGORY_DYNAMIC_OBJECT,
    EntityKind.STATIC_OBSTACLE: EntityCategory.CATEGORY_STATIC_OBJECT,
}
_LONGEST_PATTERN = 10_000  # characters; a list of some hundred names fits
_LONGEST_MATCHING = 0.25  # s of CPU time, since a pattern such as (a*)*b can take years

# Python reads POSIX's extended expressions, but for these.
_POSIX_CLASSES = {
    "alnum": "A-Za-z0-9", "alpha": "A-Za-z", "blank": r" \t", "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9", "graph": "!-~", "lower": "a-z", "print": " -~", "space": r"\s",
    "punct": re.escape(string.punctuation), "upper": "A-Z", "xdigit": "0-9A-Fa-f",
}  # fmt: skip


def filtered(entities: list[Entity], filters: Any) -> list[Entity]:
    """Those that pass all of the filters."""
    if filters.tags.tags:
        raise RefusalError("FEATURE_UNSUPPORTED", "entities have no tags")
    if categories := {item.category for item in filters.categories}:
        entities = [entity for entity in entities if CATEGORIES[entity.kind] in categories]
    if filters.filter:
        entities = _matching(entities, filters.filter)
    if filters.bounds.type != Bounds.TYPE_EMPTY:
        entities = _overlapping(entities, filters.bounds)
    return entities


def _matching(entities: list[Entity], pattern: str) -> list[Entity]:
    """As POSIX's regexec, it looks for the pattern anywhere in a name."""
    if len(pattern) > _LONGEST_PATTERN:
        raise InputError(f"the filter is past the limit of {_LONGEST_PATTERN:,} characters")
    for name, characters in _POSIX_CLASSES.items():
        pattern = pattern.replace(f"[:{name}:]", characters)
    # Only a signal can end a match.
    earlier = signal.signal(signal.SIGVTALRM, _give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _LONGEST_MATCHING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of what later Pythons may read otherwise
            compiled = re.compile(pattern)
        return [entity for entity in entities if compiled.search(entity.name)]
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"the filter is no regular expression: {error}") from None
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.0)
        signal.signal(signal.SIGVTALRM, earlier)


def _give_up(*_: object) -> None:
    raise InputError("the filter takes too long to match; avoid a repeat inside a repeat")


def _overlapping(entities: list[Entity], bounds: Any) -> list[Entity]:
    if bounds.type not in (Bounds.TYPE_BOX, Bounds.TYPE_SPHERE):
        raise RefusalError("FEATURE_UNSUPPORTED", "the bounds must be a box or a sphere")
    numbers = [getattr(point, axis) for point in bounds.points for axis in "xyz"]
    if len(bounds.points) != 2 or any(map(math.isnan, numbers)):
        raise InputError("the bounds need two points, with no NaN")
    points = np.clip(numbers, -4.0 * MAX_COORDINATE, 4.0 * MAX_COORDINATE).reshape(2, 3)
    if bounds.type == Bounds.TYPE_BOX:
        return [entity for entity in entities if entity.overlaps_box(points)]
    if (radius := points[1, 0]) < 0.0:
        raise InputError("the sphere's radius is negative")
    return [entity for entity in entities if entity.overlaps_sphere(points[0], radius)]


_ABSURD = 1e12  # as a velocity or an acceleration; sums of smaller ones never overflow


class EntityServices:
    """A method has its service's name. What it returns is told to the caller and the log."""

    def __init__(self, operations: Operations) -> None:
        self._operations = operations

    def get_entities(self, request: Any, response: Any) -> None:
        """The robots come first."""
        _, entities = self._operations.entities()
        response.entities = [entity.name for entity in filtered(entities, request.filters)]

    def get_entities_states(self, request: Any, response: Any) -> None:
        """All are of one moment."""
        stamp, entities = self._operations.entities()
        entities = filtered(entities, request.filters)
        response.entities = [entity.name for entity in entities]
        response.states = [_state_of(stamp, entity) for entity in entities]

    def get_entity_state(self, request: Any, response: Any) -> None:
        """In the world's frame."""
        response.state = _state_of(*self._operations.entity(request.entity))

    def get_entity_info(self, request: Any, response: Any) -> None:
        """There are no tags."""
        _, entity = self._operations.entity(request.entity)
        response.info.category.category = CATEGORIES[entity.kind]
        response.info.description = entity.kind.value

    def get_entity_bounds(self, request: Any, response: Any) -> None:
        """In the entity's own frame."""
        response.bounds = _box(self._operations.entity(request.entity)[1].bounds)

    def set_entity_state(self, request: Any, _response: Any) -> None:
        """The first generation has no flags, and sets all. A robot's acceleration is ignored."""
        operations, state = self._operations, request.state
        _, entity = operations.entity(request.entity)
        frame = velocity = None
        if getattr(request, "set_pose", True):
            frame = operations.frame_of(state.pose, state.header.frame_id)
        if getattr(request, "set_twist", True):
            velocity = _vectors(state.twist) @ operations.origin_of(state.header.frame_id)[:3, :3].T
        is_pushed = (
            getattr(request, "set_acceleration", True) and _vectors(state.acceleration).any()
        )
        if is_pushed and entity.kind is not EntityKind.ROBOT:
            raise InputError(f"{entity.name} is no robot, so it can't be given an acceleration")
        operations.move(entity.name, frame, velocity)

    def spawn_entity(self, request: Any, response: Any) -> str:
        """A robot from a preset, or an obstacle from SDF."""
        operations, pose = self._operations, request.initial_pose
        frame = operations.frame_of(pose.pose, pose.header.frame_id)
        resource = getattr(request, "entity_resource", request)
        own_name, found = spawnable_in(resource.uri, resource.resource_string, frame)
        name = operations.free_name(request.name or own_name, may_rename=request.allow_renaming)
        if isinstance(found, Parameters):
            operations.spawn_robot(name, found, frame, request.entity_namespace)
        else:
            operations.spawn_model(name, found.plan)
        response.entity_name = name
        return "" if isinstance(found, Parameters) else "; ".join(found.warnings)

    def delete_entity(self, request: Any, _response: Any) -> None:
        """Any but a robot that the simulator was started with."""
        self._operations.delete(request.entity)

    def get_spawnables(self, request: Any, response: Any) -> str:
        """The presets."""
        for name in list_shipped("robots"):
            bounds = _box(robot_bounds(load_parameters(robot=name)))
            spawnable = Spawnable(description=f"the robot {name}", spawn_bounds=bounds)
            getattr(spawnable, "entity_resource", spawnable).uri = name
            response.spawnables.append(spawnable)
        return f"not searched: {shown(', '.join(request.sources))}" if request.sources else ""


def _state_of(stamp: int, entity: Entity) -> EntityState:
    state = EntityState()
    state.header.frame_id, state.header.stamp = WORLD, time_message(stamp)
    state.pose.position = Point(**dict(zip("xyz", entity.frame[:3, 3].tolist(), strict=True)))
    turn = quaternion_from_matrix(entity.frame)
    state.pose.orientation = Quaternion(**dict(zip("xyzw", turn, strict=True)))
    state.twist.linear.x, state.twist.linear.y = entity.velocity.real, entity.velocity.imag
    state.twist.angular.z = entity.turn_rate
    return state


def _vectors(message: Any) -> Floats:
    """The linear and the angular row of a Twist or an Accel."""
    rows = np.array([(part.x, part.y, part.z) for part in (message.linear, message.angular)])
    if not (np.abs(rows) < _ABSURD).all():
        raise InputError("a velocity or an acceleration is not finite, or out of all range")
    return rows


def _box(bounds: Floats | None) -> Bounds:
    """The standard has the upper corner first."""
    if bounds is None:
        return Bounds(type=Bounds.TYPE_EMPTY)
    corners = [Vector3(x=x, y=y, z=z) for x, y, z in bounds[::-1].tolist()]
    return Bounds(type=Bounds.TYPE_BOX, points=corners)
