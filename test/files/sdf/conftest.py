"""Reading a world that a test writes, with none of this machine's models in reach."""

import os

import pytest

from robo_sim.files.sdf.worlds import load_world

from sdf_text import world


@pytest.fixture
def save(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("GZ_", "IGN_", "GAZEBO_", "SDF_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))

    def save_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save_file


@pytest.fixture
def read(save):
    return lambda *inside: load_world(save("worlds/test.world", world(*inside)))
