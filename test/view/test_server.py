"""Who may reach the live page, its limits, and the command without ROS."""

import contextlib
import json
import signal
import socket
import subprocess
import sys

import pytest

from robo_sim.simulation.resolve import resolve_arguments
from robo_sim.simulation.simulation import RunState
from robo_sim.view import live, server
from robo_sim.view.live import Standalone

from helpers import ROOT, until
from viewer import Viewer

PAUSE = json.dumps({"kind": "pause"})


@pytest.fixture(scope="module")
def idle():
    """A simulator that doesn't run, so that commands pile up."""
    simulator = Standalone(resolve_arguments({}))
    yield simulator
    simulator.view.close()


def test_it_listens_on_loopback_alone_with_a_new_token_each_time(idle, simulator):
    assert idle.view._server.socket.getsockname()[0] == "127.0.0.1"
    tokens = {Viewer(item.view.address).address.query for item in (idle, simulator)}
    assert len(tokens) == 2
    assert min(map(len, tokens)) > len("token=") + 20


@pytest.mark.parametrize(("path", "body"), [("/", None), ("/stream", None), ("/commands", PAUSE)])
def test_a_request_needs_the_token_and_may_not_come_from_another_site(idle, path, body):
    idle.view.process_commands()  # another test may have come first
    idle.simulation.set_run_state(RunState.PLAYING)
    viewer = Viewer(idle.view.address)
    port, query = viewer.address.port, viewer.address.query
    for wrong in (
        {"query": ""},
        {"query": query[:-1]},
        {"query": "token=%C3%BC"},
        {"Host": f"site.example:{port}"},
        {"Host": f"localhost.site.example:{port}"},
        {"Host": "site.example", "Origin": "http://site.example"},
        {"Origin": "http://site.example"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Origin": "null"},
    ):
        assert viewer.status(path, body, **wrong) == 403, wrong
    idle.view.process_commands()
    assert not idle.simulation.is_paused
    assert viewer.status(path, body, Host="localhost:80", Origin="http://localhost:80") < 300
    idle.view.process_commands()
    assert idle.simulation.is_paused == bool(body)


@pytest.mark.parametrize("path", ["/main.js", "/page/index.html", "/../setup.py", "/commands"])
def test_it_serves_no_file(idle, path):
    assert Viewer(idle.view.address).status(path) == 404


@pytest.mark.parametrize(
    "body",
    [
        "",
        b"\xff",
        "[" * 4000,
        "[1]",
        '{"kind": "fly"}',
        '{"kind": ["reset"]}',
        '{"kind": "reset", "more": 1}',
        '{"kind": "drive", "x": 2}',
        '{"kind": "goal", "x": NaN}',
        '{"kind": "goal", "y": 1e999}',
        '{"kind": "goal", "x": "1"}',
        '{"kind": "move", "name": {}}',
        '{"kind": "reset"}' + " " * server.MAX_COMMAND_BYTES,
    ],
    ids=lambda body: repr(body[:30]),
)
def test_a_bad_command_is_refused(idle, body):
    assert Viewer(idle.view.address).status("/commands", body) == 400


def test_a_command_that_cannot_be_carried_out_is_explained(simulator):
    viewer = Viewer(simulator.view.address)
    for command, why in (
        (("goal", "nobody"), "there is no robot nobody"),
        (("move", "robot"), "only obstacles can be moved"),
        (("move", "ghost"), "there is no obstacle ghost"),
    ):
        viewer.send(*command)
        until(lambda why=why: viewer.first_message()["status"]["notice"][1] == why)


def test_queued_commands_viewers_and_connections_have_limits(idle):
    viewer = Viewer(idle.view.address)
    statuses = [viewer.status("/commands", PAUSE) for _ in range(live.MAX_QUEUED_COMMANDS + 1)]
    assert statuses == [202] * live.MAX_QUEUED_COMMANDS + [429]
    idle.view.process_commands()

    with contextlib.ExitStack() as held:
        for _ in range(server.MAX_VIEWERS):
            until(lambda: held.enter_context(viewer.request("/stream")).status == 200)
        assert viewer.status("/stream") == 503
    until(lambda: viewer.status("/stream") == 200)

    def is_served():
        with contextlib.suppress(ConnectionError):
            return viewer.status("/") == 200

    with contextlib.ExitStack() as held:
        silent = ("127.0.0.1", viewer.address.port)
        for _ in range(server.MAX_CONNECTIONS):
            held.enter_context(socket.create_connection(silent))
        until(lambda: held.enter_context(socket.create_connection(silent)) and not is_served())
    until(is_served)


def test_reloading_quickly_does_not_use_up_the_viewers(idle, monkeypatch):
    monkeypatch.setattr(server, "_DISCONNECT_TIME", 90)  # however busy the machine is
    viewer, reloads = Viewer(idle.view.address), server.MAX_VIEWERS + 1
    for _ in range(reloads):
        with viewer.request("/stream") as stream:
            assert (stream.status, bool(stream.readline())) == (200, True)


def test_a_viewer_that_reads_nothing_holds_up_no_one_and_is_dropped(simulator, monkeypatch):
    monkeypatch.setattr(server._Handler, "timeout", 0.5)
    simulator.view._scene_json = json.dumps("more than a socket holds" * 1_000_000)
    with Viewer(simulator.view.address).request("/stream") as stream:
        began = simulator.simulation.clock.time
        until(lambda: simulator.simulation.clock.time > began + 0.3)
        until(lambda: simulator.view._server.viewers._value == server.MAX_VIEWERS)
        assert len(stream.read()) < len(simulator.view._scene_json)


WITHOUT_ROS = """
import sys
sys.modules["rclpy"] = None
from robo_sim.cli.main import main
sys.exit(main())
"""


def test_sim_runs_without_ros_opens_a_browser_and_gives_the_verdict(write, tmp_path, monkeypatch):
    monkeypatch.setenv("BROWSER", f"sh -c 'echo noise; echo $0 >{tmp_path}/opened' %s")
    words = [sys.executable, "-c", WITHOUT_ROS, "sim", "--map", write("m.txt", "####\n#SG#\n####")]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, cwd=ROOT, **pipes) as process:
        try:
            address = process.stdout.readline().removeprefix("Watch at ")
            until(lambda: [file for file in tmp_path.glob("opened") if file.read_text() == address])
            viewer = Viewer(address.strip())
            viewer.send("goal", x=0.5)
            until(lambda: "passed" in viewer.first_message()["status"]["verdict"])
            assert len(viewer.latest("scans")[1]["robot"]["steps"]) == 360

            taken = [*words, "--set", f"web_port={viewer.address.port}"]
            second = subprocess.run(taken, cwd=ROOT, timeout=90, **pipes)
            assert (second.returncode, second.stderr.count("\n")) == (2, 1)
            assert "in use" in second.stderr
        finally:
            process.send_signal(signal.SIGINT)
        out, err = process.communicate(timeout=90)
    assert (process.returncode, err) == (0, "warning: no ROS 2 here, so no topics\n")
    assert out.startswith("Ctrl-C ends the simulator.\nmet reach: robot came 0.")
    assert out.splitlines()[-1].startswith("the scenario passed at ")
