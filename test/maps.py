"""Maps for the tests."""

import numpy as np
from PIL import Image


def write_map(path, pixels, resolution=0.1, origin=(0, 0, 0), suffix=".png", **keys):
    """`pixels` is an image, or an array with its top row first."""
    image = (
        pixels if isinstance(pixels, Image.Image) else Image.fromarray(np.array(pixels, np.uint8))
    )
    image.save(path.with_suffix(suffix))
    keys = {"image": path.stem + suffix, "resolution": resolution, "origin": list(origin)} | (
        {"negate": 0, "occupied_thresh": 0.65, "free_thresh": 0.196} | keys
    )
    path.write_text(
        "".join(f"{key}: {value}\n" for key, value in keys.items() if value is not None)
    )
    return str(path)


def write_box(path, **keys):
    """Walls of one 5 cm cell, whose inner faces are at x and y of -1 and 2."""
    pixels = np.pad(np.full((60, 60), 254), 1)
    return write_map(path, pixels, 0.05, (-1.05, -1.05, 0), **keys)


def write_world(path, **boxes):
    """A Gazebo world with a model for each box: x, y and z of its middle, and its three sizes."""
    models = [
        f'<model name="{name}"><static>1</static><pose>{x} {y} {z} 0 0 0</pose>'
        '<link name="a"><collision name="a">'
        f"<geometry><box><size>{length} {width} {height}</size></box></geometry>"
        "</collision></link></model>"
        for name, (x, y, z, length, width, height) in boxes.items()
    ]
    path.write_text(f'<sdf version="1.7"><world name="a">{"".join(models)}</world></sdf>')
    return str(path)
