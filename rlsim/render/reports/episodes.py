"""A report's episodes: some of each recording's, from its first to its last."""

from collections.abc import Iterator

import attrs

from rlsim.contract.errors import InputError, RunError
from rlsim.render.clip import Clip, spread
from rlsim.render.reports import figures
from rlsim.render.viewer import Reel, pack
from rlsim.runs.recording import Recording

_SIDE_BY_SIDE = 2
_STRETCH = 100  # steps, where no episode has ended
_BYTES = 2_200_000


def _clips(recording: Recording, label: str, count: int, left_out: list[str]) -> Iterator[Clip]:
    """What lies far beyond a snapshot takes long to rebuild, so that is left to `rlsim replay`."""
    for episode, steps in spread(recording, 0, count, _STRETCH):
        reader = recording.reader
        near = (
            not reader.snapshot_steps or steps.start - reader.snapshot_before(steps.start)[1] <= figures.MOST_SIMULATED
        )
        if near or recording.keeps_steps:
            yield attrs.evolve(Clip.cut(recording, label, 0, episode, steps), explained=near)
        if not near:
            what = "policy's scores in the later episodes" if recording.keeps_steps else "later episodes"
            left_out.append(f"The {what} of {label}, which take long to simulate again. `rlsim replay` shows them.")


def _side_by_side(owner: str, columns: list[list[str]]) -> Iterator[Reel]:
    """Each has a clip of each recording, from the same share of the way through its first run."""
    count = max(map(len, columns), default=0)
    for index in range(count):
        share = index / max(1, count - 1)
        name = {0.0: "first", 1.0: "last"}.get(share, f"{share:.0%}")
        yield Reel(owner, name, [clips[round(share * (len(clips) - 1))] for clips in columns if clips])


def clips_of(recording: Recording, label: str, place: int, places: int, left_out: list[str]) -> list[str]:
    """Packed, for the recording that has a place among so many."""
    counts = [5 if one < _SIDE_BY_SIDE else 2 for one in range(places)]
    try:
        return [pack(clip, _BYTES // sum(counts)) for clip in _clips(recording, label, counts[place], left_out)]
    except (InputError, RunError) as error:
        left_out.append(f"The episodes of {label}: {error}")
        return []


def reels(columns: list[list[str]]) -> list[Reel]:
    """From each recording's clips. The best two are owned by "", and each of the others by its place in the ranking."""
    found = list(_side_by_side("", columns[:_SIDE_BY_SIDE]))
    for place in range(_SIDE_BY_SIDE, len(columns)):
        found += _side_by_side(str(place), [columns[place]])
    return found
