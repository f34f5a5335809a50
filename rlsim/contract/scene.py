"""What `Environment.draw` is given and what it returns. The same shapes make the HTML viewer and the GIF.

Places are in the environment's own units, with y upward and one scale for both axes. The widths of lines and the
sizes of text are in pixels of a picture that is 480 wide.
"""

from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np

from rlsim.contract.spaces import Array

# Each colour on a light and on a dark page. The hues are Okabe and Ito's, which colour-blind readers can tell apart.
COLOURS = {
    "ink": ("#1f2328", "#e6e8eb"),
    "grey": ("#687078", "#9aa3ad"),
    "faint": ("#d9dde2", "#363c45"),
    "paper": ("#ffffff", "#14171c"),
    "blue": ("#0072b2", "#4aa8e8"),
    "orange": ("#e69f00", "#f0b030"),
    "green": ("#009e73", "#22bd91"),
    "red": ("#d55e00", "#f07a30"),
    "purple": ("#cc79a7", "#dc93bc"),
    "sky": ("#56b4e9", "#9bd4f5"),
}


def _pair(values: Any) -> tuple[float, float]:
    first, second = values
    return float(first), float(second)


def _points(values: Any) -> tuple[tuple[float, float], ...]:
    return tuple(map(_pair, values.tolist() if isinstance(values, np.ndarray) else values))


def _pixels(values: Any) -> Array:
    pixels = np.array(values)  # a copy, as a renderer may reuse its buffer
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
        raise ValueError(f"an Image needs uint8 of shape (height, width, 3), not {pixels.dtype} of {pixels.shape}")
    return pixels


@attrs.frozen(kw_only=True)
class _Painted:
    colour: str = attrs.field(default="ink", validator=attrs.validators.in_(tuple(COLOURS)))
    opacity: float = attrs.field(default=1.0, converter=float)


@attrs.frozen(cache_hash=True)
class Line(_Painted):
    """Straight stretches through (x, y) points."""

    points: tuple[tuple[float, float], ...] = attrs.field(converter=_points)
    width: float = attrs.field(default=2.0, converter=float)


@attrs.frozen(cache_hash=True)
class Polygon(_Painted):
    """A filled outline."""

    points: tuple[tuple[float, float], ...] = attrs.field(converter=_points)


@attrs.frozen
class Circle(_Painted):
    """A disc, or with a `width` a ring."""

    centre: tuple[float, float] = attrs.field(converter=_pair)
    radius: float = attrs.field(converter=float)
    width: float = attrs.field(default=0.0, converter=float)


@attrs.frozen
class Text(_Painted):
    """One line, centred on `at` from top to bottom."""

    at: tuple[float, float] = attrs.field(converter=_pair)
    text: str = attrs.field(converter=str)
    size: float = attrs.field(default=13.0, converter=float)
    anchor: Literal["start", "middle", "end"] = attrs.field(
        default="middle", validator=attrs.validators.in_(("start", "middle", "end"))
    )


@attrs.frozen(eq=False)
class Image:
    """RGB pixels, the top row first, that fill the scene."""

    pixels: Array = attrs.field(converter=_pixels)


Shape: TypeAlias = Line | Polygon | Circle | Text | Image


def rectangle(x: tuple[float, float], y: tuple[float, float], **paint: Any) -> Polygon:
    """The filled box between two values of x and two of y."""
    return Polygon([(x[0], y[0]), (x[1], y[0]), (x[1], y[1]), (x[0], y[1])], **paint)


@attrs.frozen
class Scene:
    """Shapes from back to front, and the ranges that are in view. Keep the ranges' proportions through an episode."""

    shapes: tuple[Shape, ...] = attrs.field(converter=tuple[Shape, ...])
    x: tuple[float, float] = attrs.field(converter=_pair)
    y: tuple[float, float] = attrs.field(converter=_pair)
    seconds: float = attrs.field(default=0.1, converter=float)  # for which a step is shown at normal speed

    def __attrs_post_init__(self) -> None:
        if not all(isinstance(shape, Shape) for shape in self.shapes):
            raise TypeError("a Scene holds only Lines, Polygons, Circles, Texts and Images")
        if not all(0 < size < np.inf for size in (self.x[1] - self.x[0], self.y[1] - self.y[0], self.seconds)):
            raise ValueError("a Scene needs finite ranges from low to high, and seconds above 0")

    @classmethod
    def of_pixels(cls, pixels: Any, seconds: float = 0.1) -> "Scene":
        """One picture, such as a frame that another library has rendered."""
        image = Image(pixels)
        return cls((image,), (0, image.pixels.shape[1]), (0, image.pixels.shape[0]), seconds)


@attrs.frozen(eq=False)
class Moment:
    """An episode so far, from the first step that is shown. Values are as plugins see them.

    `observations` has one row more than the other arrays: its last is the present.
    """

    observations: Array
    actions: Array
    rewards: Array
    info: Mapping[str, Array]
    terminated: bool  # the last action reached a true ending
    _rebuild: Callable[[], Any]

    @property
    def state(self) -> Any:
        """The environment's present state, with any foreign object in it. Only asking for it simulates anything."""
        return self._rebuild()
