"""The commands that make a recording again, for the readers of a report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlsim.analysis.labels import as_named, plugin_classes
from rlsim.contract.shell import command_line
from rlsim.loading.plugin_set import usual_settings
from rlsim.loading.settings import owners, settings_of
from rlsim.loading.values import as_typed
from rlsim.runs.recording import Recording


def _assignments(settings: Mapping[str, Any], classes: Mapping[str, type]) -> list[str]:
    """A key is qualified where it has to be, or where the plugins are not at hand to tell."""
    words = []
    for key, value in settings.items():
        name = key.partition(".")[2]
        words.append(f"{name if owners(name, classes) == [key] else key}={as_typed(value)}")
    return words


def _from_here(path: Path) -> str:
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else path.name


def commands(recording: Recording) -> list[str]:
    """A run, and then each fork of it. There are none for a recording of another program's loop."""
    header = recording.header
    classes = plugin_classes(recording)
    stem = recording.path.stem.lstrip("-")
    names, settings = as_named(recording, -1)
    if not header.simulated:
        return []
    own = ["--plugin", "FILE.py"] if any(not plugin.distribution for plugin in header.plugins.values()) else []
    if classes:  # a report is for others, who should not learn this machine's folders
        files = [_from_here(Path(file)) for file in recording.experiment.plugin_files()]
        own = [word for file in files for word in ("--plugin", file)] or own
    defaults = {
        f"{role}.{name}": as_typed(setting.default)
        for role, cls in classes.items()
        for name, setting in settings_of(cls).items()
        if not (header.origin and role == "policy")  # --from brings defaults of its own
    }
    if "agent" in classes and not header.origin:
        defaults |= {key: as_typed(value) for key, value in usual_settings(names["policy"], classes["agent"]).items()}
    settings = {key: value for key, value in settings.items() if defaults.get(key) != as_typed(value)}
    budget = ["--episodes", header.budget.episodes] if header.budget.episodes else ["--steps", max(1, recording.steps)]
    run = ["run", names["environment"], names["policy"], *_assignments(settings, classes)]
    run += ["--agent", names["agent"], *map(str, [*budget, "--runs", header.runs, "--seed", header.seed])]
    run += (["--keep", "summary"] if header.keep == "summary" else []) + (["--interpret"] if header.interpret else [])
    run += ["--envs", str(header.envs)] if header.envs > 1 else []
    run += ["--snapshot-every", str(header.snapshot_every)] if header.snapshot_every else []
    if header.evaluate_every:
        run += ["--evaluate-every", str(header.evaluate_every), "--evaluate-episodes", str(header.evaluate_episodes)]
    run += ["--from", str(header.origin.get("file")), "--at", str(header.origin.get("step"))] if header.origin else []
    forks = [fork for fork in header.forks if fork.step < recording.steps]
    files = [*(f"{stem}-stage{index}.h5" for index in range(len(forks))), f"{stem}-again.h5"]
    stages = [run]
    for fork, parent in zip(forks, files, strict=False):
        forced = [] if fork.action is None else ["--action", as_typed(fork.action)]
        stages.append(["fork", parent, "--at", str(fork.step), *_assignments(fork.settings, classes), *forced])
    return [command_line(["rlsim", *words, *own, "-o", file]) for words, file in zip(stages, files, strict=True)]
