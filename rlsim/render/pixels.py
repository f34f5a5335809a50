"""A scene's shapes in the pixels of a picture, with y downward. The viewer and the GIF both start from these."""

import functools
from typing import Any, NamedTuple

import numpy as np
import PIL.Image

from rlsim.contract.scene import Circle, Image, Line, Polygon, Scene, Shape

SIDE = 480  # the picture's width, and its greatest height
_FAR = 20_000  # anything beyond is drawn here, out of sight


class View(NamedTuple):
    left: float
    top: float
    scale: float
    height: int

    @classmethod
    def of(cls, scene: Scene) -> "View":
        """A tall scene is centred in a square."""
        width, height = scene.x[1] - scene.x[0], scene.y[1] - scene.y[0]
        scale = SIDE / max(width, height)
        return cls(scene.x[0] - (SIDE / scale - width) / 2, scene.y[1], scale, max(1, round(height * scale)))

    def place(self, points: Any) -> list[float]:
        """x, y, x, y … without the points that are not finite."""
        pixels = (np.reshape(points, (-1, 2)) - (self.left, self.top)) * (self.scale, -self.scale)
        return list(pixels[np.isfinite(pixels).all(axis=1)].clip(-_FAR, _FAR).round(1).ravel().tolist())


class Mark(NamedTuple):
    """`points` are a circle's centre and a text's place. `size` is a circle's radius and a text's height."""

    kind: str
    colour: str
    opacity: float
    points: list[float]
    width: float = 0
    size: float = 0
    text: str = ""
    anchor: str = ""


def _bounded(number: float, most: float = _FAR) -> float:
    return round(min(number, most), 2) if number > 0 else 0


@functools.lru_cache(2048)  # most shapes stay from one frame to the next
def _mark(shape: Shape, view: View) -> Mark:
    assert not isinstance(shape, Image)
    paint = shape.colour, _bounded(shape.opacity, 1)
    if isinstance(shape, Line):
        return Mark("line", *paint, view.place(shape.points), _bounded(shape.width))
    if isinstance(shape, Polygon):
        return Mark("polygon", *paint, view.place(shape.points))
    if isinstance(shape, Circle):
        return Mark(
            "circle", *paint, view.place(shape.centre), _bounded(shape.width), _bounded(shape.radius * view.scale)
        )
    return Mark(
        "text", *paint, view.place(shape.at), 0, _bounded(shape.size, SIDE), " ".join(shape.text.split()), shape.anchor
    )


def marks(scene: Scene) -> list[Mark | PIL.Image.Image]:
    """Those that can be seen. An image comes no larger than the picture, and is to be shown in its middle."""
    view = View.of(scene)
    found = list[Mark | PIL.Image.Image]()
    for shape in scene.shapes:
        if isinstance(shape, Image):
            image = PIL.Image.fromarray(shape.pixels)
            size = (max(1, round((scene.x[1] - scene.x[0]) * view.scale)), view.height)
            found.append(
                image.resize(size, PIL.Image.Resampling.BOX if image.width > size[0] else PIL.Image.Resampling.NEAREST)
            )
        elif (mark := _mark(shape, view)).points:
            found.append(mark)
    return found


def paletted(image: PIL.Image.Image) -> PIL.Image.Image:
    """A drawing needs few colours. The method that keeps those from flickering takes a second on a photograph."""
    if image.getcolors(1024):
        return image.quantize(64, PIL.Image.Quantize.MAXCOVERAGE)
    return image.quantize(256, PIL.Image.Quantize.FASTOCTREE)
