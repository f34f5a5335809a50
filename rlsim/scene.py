"""The shapes in which an environment describes its picture. See `rlsim.contract.scene`."""

from rlsim.contract.scene import COLOURS, Circle, Image, Line, Moment, Polygon, Scene, Shape, Text, rectangle

__all__ = ["COLOURS", "Circle", "Image", "Line", "Moment", "Polygon", "Scene", "Shape", "Text", "rectangle"]
