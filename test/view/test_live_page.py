"""A running simulator in Chromium."""

import contextlib
import select
import socket
import socketserver
import threading

import pytest
from pytest import approx

from viewer import Viewer


@pytest.fixture
def viewer(simulator):
    return Viewer(simulator.view.address)


def record_commands(tab):
    """A list that fills with what the page sends."""
    commands = []
    tab.page.on(
        "request", lambda request: request.post_data and commands.append(request.post_data_json)
    )
    return commands


def test_the_keys_drive_only_while_they_are_held(simulator, viewer, tab):
    commands = record_commands(tab)
    tab.open(simulator.view.address)
    tab.until(lambda: tab.time > 0.5 and tab.chart("Jitter")[0] is not None)
    assert (commands, viewer.robot()["truth"], tab.text("connection")) == ([], [0, 0, 0], "Live")

    tab.page.keyboard.down("ArrowUp")
    tab.until(lambda: viewer.robot()["truth"][0] > 0.25)
    tab.page.keyboard.up("ArrowUp")
    tab.until(lambda: commands[-1]["x"] == 0 and tab.chart("Speed") == [0, 0, 0])
    sent, (x, y, _) = len(commands), viewer.robot()["truth"]
    assert y == 0
    assert "truth" in tab.shows(x - 0.05, 0)
    assert "truth" not in tab.shows(x + 0.2, 0)
    assert len(commands) == sent

    tab.page.get_by_label("Turn left").hover()
    tab.page.mouse.down()
    tab.until(lambda: viewer.robot()["truth"][2] > 0.2)
    tab.page.mouse.up()
    tab.until(lambda: commands[-1]["y"] == 0)


@pytest.mark.long
def test_a_click_is_a_goal_and_a_reloaded_page_shows_the_path(simulator, viewer, tab):
    tab.open(simulator.view.address)
    tab.click(0.45, 0)
    tab.until(lambda: viewer.robot()["truth"][0] > 0.4 and "goal" not in viewer.robot())
    assert viewer.robot()["truth"][:2] == approx([0.45, 0], abs=0.03)
    tab.open(simulator.view.address)
    assert tab.time > 2
    assert "truth" in tab.shows(0.15, 0, radius=8)

    tab.press(" ")
    tab.until(lambda: tab.text("connection") == "Paused")
    tab.page.click("#reset")
    tab.until(lambda: tab.time == 0)
    assert ("truth" in tab.shows(-0.05, 0), tab.shows(0.3, 0)) == (True, set())
    tab.press(" ")
    tab.until(lambda: tab.time > 0)


@pytest.mark.long
def test_an_obstacle_is_moved_by_mouse_or_keys_but_not_onto_the_robot(simulator, viewer, tab):
    def crate():
        return viewer.latest("entities")[1]["static"]["<i>crate"]["pose"][:2]

    tab.open(simulator.view.address)
    tab.drag((1, 1), (0, 0))
    tab.until(lambda: "<i>crate would be on robot" in tab.text("caption"))
    tab.drag((1.1, 1), (0.6, 0.5))
    tab.until(lambda: tab.shows(0.5, 0.5) == {"obstacle"})
    assert (crate(), tab.shows(1, 1)) == (approx([0.5, 0.5], abs=0.03), set())

    box = tab.page.locator("#scene").bounding_box()
    left, top = tab.pixel(0.5, 0.5)
    across, down = left - box["width"] / 2, top - box["y"] - box["height"] / 2
    for pixels, keys in ((across, "da"), (down, "sw")):
        for _ in range(round(abs(pixels) / 40)):
            tab.press(keys[pixels < 0])
    for key in ("a", "d", "Enter", "d", "d", "Enter"):
        tab.press(key)
    tab.until(lambda: crate() == approx([0.5 + 80 / tab.scale, 0.5], abs=0.04))
    assert "goal" not in viewer.robot()


@pytest.mark.parametrize(
    "boxes", [{"wall": (6, 0, 0.5, 0.4, 4, 1), "step": (0, 3, 0.025, 1, 1, 0.05)}]
)
@pytest.mark.long
def test_a_worlds_models_are_framed_and_can_be_dragged(simulator, tab):
    tab.open(simulator.view.address)
    assert (tab.shows(6, 1.7), tab.shows(3, 1)) == ({"obstacle"}, set())
    assert tab.colours(0.3, 3.3) == [[217, 199, 163]]
    tab.drag((6, 1), (3, 1))
    tab.until(lambda: tab.shows(3, -1.7) == {"obstacle"})
    tab.page.click("#layer-low")
    assert (tab.shows(6, 1.7), tab.colours(0.3, 3.3)) == (set(), [[255, 255, 255]])


@contextlib.contextmanager
def tunnel(port):
    """Yields another port that leads to this one, and an event that cuts it while it is set."""
    is_cut = threading.Event()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as far:
                other = {self.request: far, far: self.request}
                while not is_cut.is_set():
                    for end in select.select(other, [], [], 0.05)[0]:
                        if not (data := end.recv(65536)):
                            return
                        other[end].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server.server_address[1], is_cut
        finally:
            is_cut.set()
            server.shutdown()


def test_a_lost_connection_shows_and_the_page_catches_up_when_it_is_back(simulator, viewer, tab):
    with tunnel(viewer.address.port) as (port, is_cut):
        tab.open(f"http://127.0.0.1:{port}/?{viewer.address.query}")
        is_cut.set()
        tab.until(lambda: tab.text("connection") == "Connection lost: trying again")
        viewer.send("move", "<i>crate", -0.5, 0)
        is_cut.clear()
        tab.until(lambda: tab.text("connection") == "Live" and tab.shows(-0.5, 0) == {"obstacle"})
        simulator.stop()
        tab.until(lambda: tab.text("connection") == "The simulator has ended")
    tab.errors[:] = [error for error in tab.errors if "net::ERR_" not in error]  # the browser's own
