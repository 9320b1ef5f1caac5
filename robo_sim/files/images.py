"""A map's image as strips of grey values, read alike by every version of Pillow."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from robo_sim.core.errors import InputError

MAX_CELLS = 200_000_000
_STRIP = 4_000_000  # cells converted at once, so that memory stays near the image's own size
# A PGM or PPM begins with its kind, width, height and the value of white. Comments may lie between.
_NETPBM_HEADER = re.compile(rb"P([2356])" + rb"(?:\s|#[^\r\n]*[\r\n])+(\d+)" * 3 + rb"\s")


def open_image(path: Path) -> Image.Image:
    """Raises InputError past the limit, and Pillow's own errors for a damaged file."""
    with path.open("rb") as file:
        if header := _NETPBM_HEADER.match(file.read(65536)):
            kind, width, height, white = map(int, header.groups())
            _check_size(path, width, height)
            # Ubuntu 22.04's Pillow can't read these as text, and takes any white for full scale.
            if kind < 5 or white not in (255, 65535):
                file.seek(header.end())
                return _netpbm_image(file.read(), kind, (height, width), white)
    # Pillow's own limit is below ours, and would warn about a warehouse.
    pillows_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        image = Image.open(path)
    finally:
        Image.MAX_IMAGE_PIXELS = pillows_limit
    _check_size(path, *image.size)
    return image


def grey_strips(image: Image.Image) -> Iterator[tuple[slice, Any, Any]]:
    """From the top: some rows, each pixel's grey from 0 to 255, and whether it is opaque."""
    width, height = image.size
    rows = _STRIP // width + 1
    for top in range(0, height, rows):
        strip = image.crop((0, top, width, min(top + rows, height)))
        yield slice(top, top + rows), *_pixels(strip)


def _check_size(path: Path, width: int, height: int) -> None:
    if width * height > MAX_CELLS:
        raise InputError(
            f"{path}: has {width:,} x {height:,} cells, past the limit of {MAX_CELLS:,}"
        )


def _netpbm_image(data: bytes, kind: int, shape: tuple[int, ...], white: int) -> Image.Image:
    shape = (*shape, 3) if kind in (3, 6) else shape
    values: NDArray[Any]
    if kind < 5:
        values = np.fromstring(re.sub(rb"#[^\r\n]*", b"", data), np.int32, sep=" ")
    else:
        values = np.frombuffer(data, np.uint8 if white < 256 else ">u2")
    if not (0 < white < 65536 and 0 < np.prod(shape) <= len(values)):
        raise ValueError("its header doesn't fit its pixels")
    values = values[: np.prod(shape)].reshape(shape)
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(f"it has values outside 0 to {white}")
    greys = np.arange(white + 1) / white
    if white < 256 or len(shape) == 3:
        return Image.fromarray(np.rint(255 * greys).astype(np.uint8)[values])
    return Image.fromarray(np.rint(65535 * greys).astype(np.int32)[values])


def _pixels(strip: Any) -> tuple[Any, Any]:
    if strip.mode.startswith("I"):  # 16 bits
        return np.clip(np.asarray(strip) // 257, 0, 255), True
    if "A" in strip.getbands() or "transparency" in strip.info:
        strip = strip.convert("RGBA")
        return np.asarray(strip.convert("L")), np.asarray(strip.getchannel("A")) == 255
    return np.asarray(strip.convert("L")), True
