"""The standard's services for the whole simulation: its features, state, time and world."""

from pathlib import PurePath
from typing import Any

from simulation_interfaces.msg import SimulationState, SimulatorFeatures

from robo_sim.nodes.sim.bridge import State
from robo_sim.nodes.sim.services.operations import Operations, Reset
from robo_sim.nodes.sim.services.refusal import RefusalError
from robo_sim.nodes.sim.services.resources import FROM_TEXT, check_lacks, world_in

_FEATURES = (
    "SPAWNING", "SPAWNING_RESOURCE_STRING", "SPAWNABLES", "DELETING",
    "ENTITY_BOUNDS", "ENTITY_BOUNDS_BOX", "ENTITY_CATEGORIES",
    "ENTITY_STATE_GETTING", "ENTITY_STATE_SETTING", "ENTITY_INFO_GETTING",
    "SIMULATION_RESET", "SIMULATION_RESET_STATE", "SIMULATION_RESET_SPAWNED",
    "SIMULATION_STATE_GETTING", "SIMULATION_STATE_SETTING", "SIMULATION_STATE_PAUSE",
    "STEP_SIMULATION_SINGLE", "STEP_SIMULATION_MULTIPLE", "STEP_SIMULATION_ACTION",
    "WORLD_LOADING", "WORLD_RESOURCE_STRING", "WORLD_UNLOADING", "WORLD_INFO_GETTING",
)  # fmt: skip


class SimulationServices:
    """A method has its service's name. What it returns is told to the caller and the log."""

    def __init__(self, operations: Operations) -> None:
        self._operations = operations

    def get_simulator_features(self, _request: Any, response: Any) -> None:
        """Version 1.0 of the standard knows nothing of worlds."""
        names = [*_FEATURES, *["SIMULATION_RESET_TIME"] * self._operations.can_reset_time]
        known = (name for name in names if hasattr(SimulatorFeatures, name))
        response.features.features = sorted(getattr(SimulatorFeatures, name) for name in known)
        response.features.spawn_formats = ["sdf"]
        response.features.custom_info = "robo_sim, in 2D. get_spawnables lists the robots."

    def reset_simulation(self, request: Any, _response: Any) -> None:
        """SCOPE_ALL resets all that can be, but SCOPE_TIME by name must have its effect."""
        if request.scope in (request.SCOPE_DEFAULT, request.SCOPE_ALL):
            scope = Reset.ALL
        elif request.scope > Reset.ALL.value:
            raise RefusalError("FEATURE_UNSUPPORTED", f"{request.scope} has an unknown scope")
        elif Reset.TIME in (scope := Reset(request.scope)) and not self._operations.can_reset_time:
            raise RefusalError(
                "FEATURE_UNSUPPORTED",
                "the time goes back only with use_sim_time and publish_clock, without lockstep",
            )
        self._operations.reset(scope)

    def get_simulation_state(self, _request: Any, response: Any) -> None:
        """A world is loaded within one call, so no caller meets STATE_LOADING_WORLD."""
        response.state.state = _code_of(self._operations.state)

    def set_simulation_state(self, request: Any, _response: Any) -> None:
        """A stopped simulation can be paused, and then stepped from its start."""
        operations, target = self._operations, request.state.state
        transitions = {_code_of(State.QUITTING): operations.quit}
        if operations.state is not State.NO_WORLD:
            transitions[_code_of(State.PLAYING)] = operations.resume
            transitions[_code_of(State.PAUSED)] = operations.pause
            transitions[_code_of(State.STOPPED)] = operations.stop
        now = f"the simulation is {operations.state.value}"
        if target == _code_of(operations.state):
            raise RefusalError("ALREADY_IN_TARGET_STATE", f"{now} already")
        if target not in transitions:
            raise RefusalError("INCORRECT_TRANSITION", f"{now}, and can't be set to state {target}")
        transitions[target]()

    async def step_simulation(self, request: Any, _response: Any) -> None:
        """It answers after the last step."""
        await self._operations.step(request.steps)

    def load_world(self, request: Any, response: Any) -> str:
        """The old world stays unless the new one can be used."""
        operations, resource = self._operations, getattr(request, "world_resource", request)
        world = world_in(resource.uri, resource.resource_string, operations.parameters)
        check_lacks(
            world.lacks,
            assets=not request.ignore_missing_or_unsupported_assets,
            elements=request.fail_on_unsupported_element,
        )
        warnings = operations.load(world.scene, world.name)
        self.get_current_world(request, response)
        return "; ".join([*warnings, *world.warnings])

    def get_current_world(self, _request: Any, response: Any) -> None:
        """The empty plane is a world too."""
        self._need_world()
        name = self._operations.parameters.map
        response.world.name = PurePath(name).stem or "empty"
        response.world.world_resource.uri = "" if name == FROM_TEXT else name

    def unload_world(self, _request: Any, _response: Any) -> None:
        """The robots that the simulator was started with come back with the next world."""
        self._need_world()
        self._operations.unload()

    def _need_world(self) -> None:
        if self._operations.state is State.NO_WORLD:
            raise RefusalError("NO_WORLD_LOADED", "no world is loaded")


def _code_of(state: State) -> int:
    return int(getattr(SimulationState, f"STATE_{state.name}"))
