"""Functions that set policies against one another."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from rlsim.api.asking import requested
from rlsim.api.recording import Source
from rlsim.contract.errors import InputError
from rlsim.experiment.request import Request
from rlsim.experiment.values import count, share
from rlsim.history.history import History, history_of
from rlsim.render.files import opened
from rlsim.render.labels import labels_for, short_paths

if TYPE_CHECKING:
    from rlsim.analysis.comparison import Comparison
    from rlsim.analysis.off_policy import Evaluation
    from rlsim.sweeps.running import OnProgress, Sweep

_MOST_LABELLED = 100  # finding what tells recordings apart takes time that grows as the square of their number


def sweep(
    environment: Any,
    policy: Any = None,
    *,
    scheduler: str | None = None,
    on_progress: "OnProgress | None" = None,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> "Sweep":
    """Record every combination of some plugins and settings in the folder `out`, under one seed.

    It takes the arguments of `run`, and so a TOML file too. A plugin or a setting is swept if it is a list, or text
    with commas. A list that is one value of its setting is not: sweep `hidden` as [[32], [64]].
    Called again, it skips finished cells and resumes the rest. A cell that fails is listed in the result's `failed`.

    scheduler: the address of a Dask scheduler, whose workers share the folder.
    threads: how many cores to use here (all), or for each cell on a cluster (1).
    force: replace the cells that were recorded with other options.
    on_progress: called with the share of the work that is done, the number of finished cells, and that of all.
    """
    from rlsim.sweeps.running import checked_cells, run_cells

    arguments = {name: options.pop(name, None) for name in attrs.fields_dict(Request)}
    arguments |= {"environment": environment, "policy": policy, "settings": {**(settings or {}), **options}}
    with requested(arguments, several=True) as request:
        if request.out is None:
            raise InputError("Name a folder for the sweep's recordings with -o.")
        cells = checked_cells(request)
    return run_cells(cells, Path(request.out), scheduler, on_progress)


def compare(*recordings: "Source | Sequence[Source]", plugins: Any = ()) -> "Comparison":
    """Rank recordings, or folders of them, by final performance. Runs are paired where the seeds match."""
    from rlsim.analysis import comparison

    histories = list({one.path.resolve(): one for one in opened(recordings, plugins)}.values())
    names = labels_for(histories) if len(histories) <= _MOST_LABELLED else short_paths(histories)
    return comparison.compare(histories, names)


def _is_recording(policy: Any) -> bool:
    named = isinstance(policy, str) and (policy.lower().endswith((".h5", ".hdf5")) or Path(policy).is_file())
    return named or isinstance(policy, History | os.PathLike)


def evaluate(
    log: Source,
    policy: Any,
    *,
    at: int | str | None = None,
    run: int | None = None,
    discount: float | None = None,
    assume_support: bool = False,
    interpret: bool = False,
    plugins: Any = (),
    settings: Mapping[str, Any] | None = None,
    **more_settings: Any,
) -> "Evaluation":
    """Estimate a fixed policy's mean reward a step on a bandit, or else its mean return, from logged steps alone.

    policy: a recording, for the policy that it learned; or a name, class or instance, for one that has learned nothing.
        Further keywords, or `settings`, change its settings.
    at: use the recording's memory before this step, not at its end.
    run: use only this run of the log.
    discount: for the returns of episodes (1).
    assume_support: do not replay the log's policy, but trust that it could always do all that the target does.
    """
    from rlsim.analysis import off_policy
    from rlsim.history.hindsight import named_target, recorded_target

    history, changes = history_of(log, plugins), {**(settings or {}), **more_settings}
    discount = 1.0 if discount is None else share(discount, "discount")
    if _is_recording(policy):
        target = recorded_target(
            history, history_of(policy, plugins), None if at is None else count(at, "at", 0), changes
        )
    elif at is None:
        target = named_target(history, policy, changes)
    else:
        raise InputError("--at picks a step of the recording given with --policy, so that must be a file.")
    return off_policy.evaluate(history, target, run, discount, not assume_support, interpret)
