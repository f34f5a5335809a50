"""Packs clips for the player in `web/player.js`, within a bound on the page's size."""

import base64
import functools
import gzip
import io
import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import PIL.Image

from rlsim.render.clip import Clip
from rlsim.render.forks import fork_marks
from rlsim.render.page import Page, data_address, fill
from rlsim.render.pixels import Mark, View, marks, paletted
from rlsim.render.readout import readouts

_MOST_FRAMES = 1000
_BYTES = 4_500_000  # for the clips of a page that holds nothing else


@functools.lru_cache(32)  # an environment with few states shows the same pictures again and again
def _serialised_image(mode: str, size: tuple[int, int], pixels: bytes) -> str:
    paletted(PIL.Image.frombytes(mode, size, pixels)).save(file := io.BytesIO(), "png")
    return json.dumps(["image", data_address(file.getvalue(), "image/png"), size[0]])


def _serialised(mark: Mark | PIL.Image.Image) -> str:
    return json.dumps(mark) if isinstance(mark, Mark) else _serialised_image(mark.mode, mark.size, mark.tobytes())


def _least_size(text: str) -> float:
    """In the page. An image is compressed already."""
    return len(text) / (1.1 if text.startswith('["image"') else 8)


def _halved(frames: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [*frames[:-1:2], frames[-1]]


def _frames(clip: Clip, budget: int) -> list[dict[str, Any]]:
    """Steps are skipped evenly if there are too many, or if their pictures could never be compressed into `budget`."""
    wanted = clip.frames(max(1, math.ceil(len(clip) / _MOST_FRAMES)))
    frames = list[dict[str, Any]]()
    known = dict[str, str]()
    size = 0.0
    stride = 1
    for number, (frame, readout, draw) in enumerate(
        zip(wanted, readouts(clip, wanted), clip.drawings(wanted), strict=True)
    ):
        if number % stride and frame != wanted[-1]:
            continue
        scene = draw()
        texts = list(map(_serialised, marks(scene)))
        size += sum(_least_size(text) for text in texts if text not in known)
        shown = [known.setdefault(text, text) for text in texts]
        frames.append(
            {"at": frame.at, "height": View.of(scene).height, "seconds": scene.seconds, "marks": shown, **readout}
        )
        if size > budget and frame != wanted[-1]:
            stride *= 2
            frames = frames[::2]
            known = {text: text for one in frames for text in one["marks"]}
            size = sum(map(_least_size, known))
    return frames


def pack(clip: Clip, budget: int) -> str:
    """Gzipped JSON in base64, which no text of the recording can break out of. Each distinct mark is stored once."""
    frames = _frames(clip, budget)
    count = len(clip.frames())
    forks = fork_marks(clip)
    while True:
        table: dict[str, int] = {}
        listed = [one | {"marks": [table.setdefault(text, len(table)) for text in one["marks"]]} for one in frames]
        thinned = f"; {len(frames):,} of its {count:,} frames" if len(frames) < count else ""
        about = {"label": clip.label, "caption": clip.caption + thinned, "forks": forks, "frames": listed}
        packed = gzip.compress(f'{{"marks":[{",".join(table)}],{json.dumps(about)[1:]}'.encode(), 6, mtime=0)
        if len(packed) * 4 / 3 <= budget or len(frames) <= 2:
            return base64.b64encode(packed).decode()
        frames = _halved(frames)


class Reel(NamedTuple):
    """Packed clips that play side by side. Reels with one `owner` are offered together."""

    owner: str
    name: str
    clips: list[str]


def viewer(clips: Sequence[Clip]) -> Page:
    reel = Reel("", "", [pack(clip, _BYTES // len(clips)) for clip in clips])
    return Page(fill("viewer.html", title=" against ".join(clip.label for clip in clips), reels=[reel]).encode())
