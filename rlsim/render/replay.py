"""`rlsim.replay`."""

from collections.abc import Sequence
from typing import Any

from rlsim.analysis.labels import labels_for
from rlsim.render.clip import Clip
from rlsim.render.gif import animate
from rlsim.render.page import Page
from rlsim.render.viewer import viewer
from rlsim.runs.recording import Recording, Source
from rlsim.storage.lock import output


def replay(
    recording: Source,
    other: Source | None = None,
    *,
    out: Source | None = None,
    run: int = 0,
    episode: int | str | None = None,
    steps: slice | None = None,
    label: str | Sequence[str] = (),
    force: bool | None = False,
    plugins: Any = (),
) -> Page:
    """An episode to watch, beside the same one of `other`. The result plays in a notebook.

    out: also write it to an .html or .gif file.
    episode: a number, or "first", "last", "best" or "worst". By default the last, or the last 200 steps if none ended.
    steps: a slice of the run's steps, in place of an episode.
    """
    recordings = [Recording(one, plugins) for one in (recording, other) if one is not None]
    labels = labels_for(recordings, label)
    with output(out, (".html", ".gif"), force, [one.path for one in recordings]) as draft:
        clips = [Clip.select(one, name, run, episode, steps) for one, name in zip(recordings, labels, strict=True)]
        page = Page(animate(clips), "image/gif") if str(out).lower().endswith(".gif") else viewer(clips)
        if draft:
            draft.write_bytes(page.content)
    return page
