"""What a report leads with: a title, a verdict and a ranking, for a reader who has never heard of rlsim."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from rlsim.analysis.comparison import Comparison, Pair
from rlsim.analysis.formatting import counted
from rlsim.analysis.intervals import Interval
from rlsim.analysis.labels import as_named
from rlsim.runs.recording import Recording

_ADVICE = re.compile(r"(?<=\.) [^.]*`.*")  # the sentences that name options
_MOST_NAMED = 3


def listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED:,} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def default_title(recordings: Sequence[Recording], labels: Sequence[str]) -> str:
    """What was compared, and on what."""
    if len(labels) == 1:
        return labels[0]
    named = [as_named(recording) for recording in recordings]
    places = {names.get("environment") for names, _ in named}
    place = f" on {places.pop()}" if len(places) == 1 and None not in places else ""
    if len(labels) == 2:
        return " against ".join(labels) + place
    words = [word.partition("=") for label in labels for word in label.split()]
    varied = ["policy"] * (len({names.get("policy") for names, _ in named}) > 1)
    varied += dict.fromkeys(key for key, equals, _ in words if equals)
    return f"Which {listed(varied)} is best{place}?" if varied else f"{listed(labels)}{place}"


def _margin(pair: Pair, lower_is_better: bool) -> Interval:
    """By how much the first is better."""
    gap = pair.final
    return Interval(-gap.mean, -gap.high, -gap.low) if lower_is_better else Interval(gap.mean, gap.low, gap.high)


def verdict(comparison: Comparison) -> str:
    best = comparison.entries[0]
    pairs = comparison.pairs[: len(comparison.entries) - 1]
    if not pairs:
        return f"Its {comparison.measure} is {best.final}."
    margin = _margin(pairs[0], comparison.lower_is_better)
    if level := [pair.second for pair in pairs if not pair.apart]:
        worse = f" It is clearly better than the other {len(pairs) - len(level):,}." if len(level) < len(pairs) else ""
        return f"{best.name} ranks first, but the data cannot tell it from {listed(level)}.{worse}"
    if len(pairs) == 1:
        return f"{best.name} is better than {pairs[0].second}, by {margin}."
    return f"{best.name} is the best of the {len(pairs) + 1:,}. It beats the next, {pairs[0].second}, by {margin}."


def ranking(comparison: Comparison) -> Iterator[dict[str, Any]]:
    pairs = {pair.second: pair for pair in comparison.pairs[: len(comparison.entries) - 1]}
    for entry in comparison.entries:
        pair = pairs.get(entry.name)
        yield {
            "label": entry.name,
            "result": entry.final,
            "behind": pair and _margin(pair, comparison.lower_is_better),
            "verdict": "" if pair is None else "worse" if pair.apart else "cannot tell",
        }


def explanation(comparison: Comparison) -> Iterator[str]:
    """How to read the ranking, and what to beware of."""
    runs = {entry.runs for entry in comparison.entries}
    yield f"The result is the {comparison.measure}. {'Lower' if comparison.lower_is_better else 'Higher'} is better."
    if max(runs) > 1:
        over = counted(max(runs), "independent run") if len(runs) == 1 else "independent runs"
        yield f"It is averaged over {over}, and brackets hold its 95% interval."
    if max(runs) > 1 and any(pair.paired for pair in comparison.pairs):
        yield "Runs were paired, with the same luck, so a difference can be clear although two intervals overlap."
    notes = comparison.notes[comparison.verdicts :]
    yield from (_ADVICE.sub("", note) for note in notes if not note.startswith("Steps to solve"))  # which is not shown
