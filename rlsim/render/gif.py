"""Clips side by side as an animated GIF, on a white ground."""

import functools
import io
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import matplotlib
from PIL import Image, ImageColor, ImageDraw, ImageFont

from rlsim.contract.scene import COLOURS
from rlsim.contract.spaces import with_space
from rlsim.render.clip import ENDING_SECONDS, Clip, Frame
from rlsim.render.pixels import SIDE, Mark, View, marks, paletted

_FINE = 2  # Pillow draws hard edges, so it draws this much larger and the result is shrunk
_MOST_FRAMES = 250
_SHORTEST, _REST = 0.02, 1.5  # seconds: players slow down a briefer frame; the last is held
_HEAD = 32
_GAP = 16


@functools.cache
def _font(size: float) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), max(1, size))


def _paint(pen: ImageDraw.ImageDraw, mark: Mark) -> None:
    colour = (*ImageColor.getrgb(COLOURS[mark.colour][0]), round(255 * mark.opacity))
    points = [_FINE * one for one in mark.points]
    width = round(_FINE * mark.width)
    size = _FINE * mark.size
    x, y = points[:2]
    if mark.kind == "line":
        pen.line(points, colour, width, "curve" if mark.opacity == 1 else None)
        if mark.opacity == 1 and width > 4:
            for end in (points[:2], points[-2:]):
                pen.circle(end, width / 2 - 0.5, colour)
    elif mark.kind == "polygon" and len(points) > 4:
        pen.polygon(points, colour)
    elif mark.kind == "circle":
        pen.circle((x, y), size + width / 2, None if width else colour, colour if width else None, width)
    elif mark.kind == "text":
        pen.text((x, y), mark.text, colour, _font(size), {"start": "lm", "middle": "mm", "end": "rm"}[mark.anchor])


def _picture(shown: Sequence[Mark | Image.Image], height: int) -> Image.Image:
    canvas = Image.new("RGB", (_FINE * SIDE, _FINE * height), COLOURS["paper"][0])
    pen = ImageDraw.Draw(canvas, "RGBA")
    for mark in shown:
        if isinstance(mark, Mark):
            _paint(pen, mark)
        else:
            fine = mark.resize((_FINE * mark.width, _FINE * mark.height), Image.Resampling.NEAREST)
            canvas.paste(fine, ((canvas.width - fine.width) // 2, 0))
    return canvas.reduce(_FINE)


def _heading(clip: Clip, frame: Frame) -> Image.Image:
    unit = with_space(clip.recording.problem.reward_unit)
    if clip.recording.problem.bandit:
        progress = f"step {clip.steps[frame.step]:,}"
    else:
        to_come = 0 if frame.after else clip.transitions.reward[frame.step]
        progress = f"return {clip.earned[frame.step] - to_come:,.5g}{unit}"
    label = " ".join(clip.label.split())
    label = label if len(label) <= 34 else f"{label[:33]}…"
    left = Mark("text", "ink", 1, [10, _HEAD / 2], size=16, text=label, anchor="start")
    right = Mark("text", "grey", 1, [SIDE - 10, _HEAD / 2], size=15, text=progress, anchor="end")
    return _picture([left, right], _HEAD)


def _panels(clip: Clip, frames: list[Frame], times: list[float]) -> Iterator[Image.Image]:
    """One for each time. A clip that is over stands still while its neighbour plays on."""
    scenes = zip(frames, clip.scenes(frames), strict=True)
    own = {frame.at for frame in frames}
    for time in times:
        if time in own:
            frame, scene = next(scenes)
            height = View.of(scene).height
            panel = Image.new("RGB", (SIDE, _HEAD + height))
            panel.paste(_heading(clip, frame))
            panel.paste(_picture(marks(scene), height), (0, _HEAD))
        yield panel


def animate(clips: Sequence[Clip]) -> bytes:
    """It plays at the scenes' own pace, and skips steps if there are many or they are brief."""
    seconds = next(clips[0].scenes([Frame(0)])).seconds
    stride = max(math.ceil(max(map(len, clips)) / _MOST_FRAMES), math.ceil(_SHORTEST / seconds - 1e-9))
    times = sorted({frame.at for clip in clips for frame in clip.frames(stride)})
    pictures = list[Image.Image]()
    for panels in zip(*(_panels(clip, clip.frames(stride), times) for clip in clips), strict=True):
        size = pictures[0].size if pictures else (len(clips) * (SIDE + _GAP) - _GAP, max(one.height for one in panels))
        picture = Image.new("RGB", size, COLOURS["paper"][0])
        for index, panel in enumerate(panels):
            picture.paste(panel, (index * (SIDE + _GAP), 0))
        pictures.append(paletted(picture))
    each = min(stride * seconds, max(seconds, 0.25), 60)  # a long episode is sped up, rather than shown as slides
    shown = [max(each, ENDING_SECONDS) if time % 1 else each for time in times[:-1]] + [_REST]
    durations = [round(1000 * one) for one in shown]
    pictures[0].save(file := io.BytesIO(), "gif", save_all=True, append_images=pictures[1:], duration=durations, loop=0)
    return file.getvalue()
