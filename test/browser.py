"""The page in a real browser, used as a person does: by its controls and by what it draws."""

import re
import time
from pathlib import Path

COLOURS = {
    "truth": (213, 94, 0),
    "belief": (0, 114, 178),
    "scan": (0, 158, 115),
    "collision": (204, 121, 167),
    "mover": (240, 228, 66),
    "obstacle": (163, 169, 177),
    "wall": (52, 58, 66),
    "ink": (28, 33, 39),
}
PATIENCE = 90  # s; only a failing test waits this long

# After two frames, so that all that was asked for has been drawn. Rows of RGB, as if on white.
PIXELS = """async ([left, top, radius]) => {
    for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
    const [context, side] = [document.getElementById("scene").getContext("2d"), 2 * radius + 1];
    const { data } = context.getImageData(left - radius, top - radius, side, side);
    return Array.from({ length: side * side }, (_, pixel) =>
        [0, 1, 2].map((part) => 255 + (data[4 * pixel + part] - 255) * data[4 * pixel + 3] / 255));
}"""


class Tab:
    """Places are x and y in the map."""

    def __init__(self, chromium):
        # With reduced motion a replay waits at its start.
        context = chromium.new_context(
            viewport={"width": 900, "height": 700}, reduced_motion="reduce"
        )
        self.page, self.errors, self.outside_requests = context.new_page(), [], []
        self.page.set_default_timeout(1000 * PATIENCE)
        self.page.on("pageerror", lambda error: self.errors.append(error.stack))
        self.page.on("console", lambda line: line.type == "error" and self.errors.append(line.text))
        self.page.on("request", self._on_request)
        self.press = self.page.keyboard.press

    def _on_request(self, request):
        if not request.url.startswith((self._home, "data:")):
            self.outside_requests.append(request.url)

    def visit(self, address):
        """A file, or a simulator's address."""
        address = str(address) if "://" in str(address) else Path(address).resolve().as_uri()
        self._home = address.partition("?")[0]
        self.page.goto(address)

    def open(self, address):
        """Likewise, until its scene is drawn."""
        self.visit(address)
        self.until(lambda: self.text("scale"))

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never came true"
            assert not [error for error in self.errors if "net::" not in error]
            self.page.wait_for_timeout(20)
        return value

    def text(self, element):
        return self.page.text_content(f"#{element}")

    def numbers(self, selector):
        self.settle()
        return [
            float(word) for word in re.findall(r"-?\d+(?:\.\d+)?", self.page.text_content(selector))
        ]

    def chart(self, title):
        """The values beside its title; None where there is none."""
        self.settle()
        values = self.page.locator("figcaption", has_text=title).locator("small + span")
        return [float(text) if text[-1].isdigit() else None for text in values.all_text_contents()]

    @property
    def time(self):
        return self.numbers("#clock")[0]

    def settle(self):
        self.page.evaluate(PIXELS, [0, 0, 0])

    def scrub(self, seconds):
        self.page.fill("#time", f"{seconds:g}")

    def pixel(self, x, y):
        """Where a place is in the window, by what the page says is under the pointer."""
        self.settle()
        box, read = self.page.locator("#scene").bounding_box(), []
        left, top = round(box["x"] + 50), round(box["y"] + box["height"] / 2)
        for right in (0, 700):
            self.page.mouse.move(left + right, top)
            read.append([float(word) for word in re.findall(r"-?[\d.]+", self.text("position"))])
        self.scale = 700 / (read[1][0] - read[0][0])
        return left + (x - read[0][0]) * self.scale, top - (y - read[0][1]) * self.scale

    def colours(self, x, y, radius=0):
        left, top = self.pixel(x, y)
        corner = self.page.locator("#scene").bounding_box()
        return self.page.evaluate(
            PIXELS, [round(left - corner["x"]), round(top - corner["y"]), radius]
        )

    def shows(self, x, y, radius=4):
        """The names of the colours that are within so many pixels."""
        pixels = self.colours(x, y, radius)
        return {
            name
            for name, colour in COLOURS.items()
            if any(
                max(abs(a - b) for a, b in zip(pixel, colour, strict=True))
                < 22 - 12 * (name in ("ink", "wall", "obstacle"))
                for pixel in pixels
            )
        }

    def click(self, x, y):
        self.page.mouse.click(*self.pixel(x, y))

    def drag(self, start, end):
        start, end = self.pixel(*start), self.pixel(*end)
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end, steps=3)
        self.page.mouse.up()
