"""One run of a FILE:FUNCTION controller, without ROS.

It gets a process of its own, as a node does, so that it can crash or hang without harm:
of_function.py FOLDER reads the run from that folder, and leaves the result there.
"""

import faulthandler
import os
import pickle
import signal
import sys
import time
from pathlib import Path

from robo_sim.core.errors import ControllerError, InputError
from robo_sim.core.parameters import has_lidar
from robo_sim.files.access import atomic_write
from robo_sim.simulation.controller_file import load_controller
from robo_sim.simulation.mission import Mission, read_routes
from robo_sim.simulation.recording import Record
from robo_sim.simulation.simulation import Simulation
from robo_sim.testing.check.result import Result, Stopwatch
from robo_sim.testing.check.run import Run
from robo_sim.testing.processes import NodeError, Process, last_error

_RUN, _RESULT = "run.pickle", "result.pickle"
_TIMED_OUT = "Timeout ("  # how faulthandler begins its report
_REARMING = 0.1  # s; to start its timer anew costs more than a control period


def check_function(run: Run, started: list[Process]) -> Result:
    """Its process is added to `started`, and has ended afterwards."""
    (run.folder / _RUN).write_bytes(pickle.dumps(run))
    command = [sys.executable, "-m", __name__, str(run.folder)]
    started.append(process := Process(command, run.node, run.folder / "function.log"))
    try:
        while process.poll(0.1) is None:
            process.check()
        if (run.folder / _RESULT).exists():
            finished: Result | InputError = pickle.loads((run.folder / _RESULT).read_bytes())
            if isinstance(finished, InputError):
                raise finished
            return finished
        if _TIMED_OUT in process.tail():
            raise NodeError(f"the controller is still busy after {run.patience:g} s")
        process.check()
        raise NodeError("the controller has ended its process")
    except NodeError as error:
        result = run.new_result()
        result.reason = str(error)
        return result
    finally:
        process.stop()


def _drive(run: Run) -> Result:
    """The function steers the first robot, and the built-in controller any others."""
    scenario, result, stopwatch = run.scenario, run.new_result(), Stopwatch(run.patience)
    record = Record.MISSION if run.replay else Record.CLEARANCE
    mission, simulation = Mission(scenario, read_routes(scenario)), Simulation(scenario, record)
    if run.replay and has_lidar(scenario.parameters):
        simulation.enable_lidars(scenario.robots)

    armed, parent = -run.patience, os.getppid()

    def arm_watchdog() -> None:
        """It ends this process with a traceback, even from a loop that holds Python's lock."""
        nonlocal armed
        if time.monotonic() > armed + _REARMING:
            if os.getppid() != parent:
                os._exit(1)  # the check was killed
            armed = time.monotonic()
            faulthandler.dump_traceback_later(run.patience, exit=True)

    def on_period() -> None:
        arm_watchdog()
        stopwatch.check(simulation.clock.time)

    try:
        arm_watchdog()
        controllers = [load_controller(run.node)]
        mission.drive(simulation, lambda: controllers.pop() if controllers else None, on_period)
        result.take_from(simulation, is_over=True)
    except (ControllerError, InputError, NodeError) as error:
        print(error, file=sys.stderr)
        simulation.observe()
        result.take_from(simulation, is_over=False)
        has_crashed = isinstance(error, ControllerError)
        result.reason = (
            f"the controller crashed: {last_error(str(error))}" if has_crashed else str(error)
        )
    faulthandler.cancel_dump_traceback_later()
    run.save_replay(simulation, result)
    return result


def _main(folder: Path) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows sends Ctrl-C to the whole console
    try:
        outcome: Result | InputError = _drive(pickle.loads((folder / _RUN).read_bytes()))
    except InputError as error:  # the replay can't be written, which is not the law's fault
        outcome = error
    with atomic_write(folder / _RESULT) as draft:
        draft.write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    _main(Path(sys.argv.pop()))
