"""Short names for recordings that are shown together."""

from collections.abc import Sequence

from rlsim.contract.errors import InputError
from rlsim.experiment.values import as_typed
from rlsim.history.history import History
from rlsim.recording.header import ROLES

_LONGEST = 48


def title(history: History) -> str:
    """The plugins, such as "cartpole + pg + reinforce"."""
    return " + ".join(stamp.name for stamp in history.header.stamps.values()) or history.path.name


def _differences(history: History, everyone: Sequence[History]) -> str:
    """Its plugins and settings where others have different ones."""
    words, settings = [], history.header.settings()
    for role, stamp in history.header.stamps.items():
        alike = [one.header.settings() for one in everyone if _plugin(one, role) == stamp.name]
        same_policy = [one for one in everyone if _plugin(one, "policy") == _plugin(history, "policy")]
        rivals = same_policy if role == ROLES[-1] else everyone  # an agent usually follows from its policy
        words += [stamp.name] * any(_plugin(one, role) != stamp.name for one in rivals)
        words += [
            f"{key.partition('.')[2]}={as_typed(value)}"
            for key, value in settings.items()
            if key.startswith(f"{role}.") and any(other.get(key) != value for other in alike)
        ]
    return " ".join(words)


def _plugin(history: History, role: str) -> str | None:
    return getattr(history.header.stamps.get(role), "name", None)


def labels_for(histories: Sequence[History], given: str | Sequence[str] = ()) -> list[str]:
    """Those that are given, or else what tells the recordings apart: their settings, or their files' names."""
    given = [given] if isinstance(given, str) else list(given)
    if given and len(given) != len(histories):
        raise InputError(f"Give one --label for each of the {len(histories)} recordings, not {len(given)}.")
    if given or len(histories) == 1:
        return given or [title(histories[0])]
    for found in [_differences(one, histories) for one in histories], [one.path.stem for one in histories]:
        if len(set(found)) == len(found) and all(0 < len(label) <= _LONGEST for label in found):
            return found
    return [str(one.path) for one in histories]


def with_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
