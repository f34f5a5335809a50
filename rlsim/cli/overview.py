"""What `run`, `info` and their kin print about a recording."""

from typing import TYPE_CHECKING

from rlsim.cli.flags import option_words
from rlsim.cli.output import print_json, say, suggest

if TYPE_CHECKING:
    from rlsim import Recording


def _settings(recording: "Recording") -> list[str]:
    from rlsim.loading.values import as_typed

    header, lines = recording.header, []
    for role, plugin in header.plugins.items():
        lines.append(
            f"{role:<12} {plugin.name}  {' '.join(f'{key}={as_typed(value)}' for key, value in plugin.settings.items())}"
        )
    if header.origin:
        lines.append(f"{'from':<12} {header.origin.get('file')}, step {header.origin.get('step')}")
    for fork in header.forks:
        changes = [f"{key}={as_typed(value)}" for key, value in fork.settings.items()]
        forced = [] if fork.action is None else [f"action {as_typed(fork.action)} forced"]
        lines.append(f"{'fork':<12} at step {fork.step:,}: {' '.join([*changes, *forced]) or 'no change'}")
    return [line.rstrip() for line in lines]


def print_overview(recording: "Recording", as_json: bool, detailed: bool = False) -> None:
    from rlsim.storage.header import jsonable

    header, summary, status = recording.header, recording.summary(), recording.status
    if as_json:
        experiment = jsonable(header)
        facts = {"file": recording.path, "status": status, "complete": recording.complete, "seed": header.seed}
        described = {"problem": experiment.pop("problem"), "experiment": experiment} if detailed else {}
        print_json(
            {**facts, **{field.name: getattr(summary, field.name) for field in summary.__attrs_attrs__}, **described}
        )
        return
    names = " + ".join(plugin.name for plugin in header.plugins.values()) or "Another program's loop"
    size = f"{summary.steps:,} steps" + f" and {summary.episodes:,} episodes" * bool(summary.episodes)
    seed = "" if header.seed is None else f", seed {header.seed}"
    say(f"{names}: {size} in {summary.runs:,} run{'s' * (summary.runs > 1)}{seed}.")
    if detailed:
        say(*_settings(recording), "")
    say(summary, f"Recorded in {recording.path} ({recording.path.stat().st_size / 1e6:,.1f} MB).")
    resumable = bool(header.plugins)
    if status == "live":
        say("It is still being written.")
    elif status == "killed":
        say(
            "Its writer was killed. `rlsim recover` makes it an ordinary file." + " `rlsim resume` goes on." * resumable
        )
    elif not recording.complete:
        say(f"It stopped short of its {header.budget}. `rlsim resume` goes on.")


def suggest_next(recording: "Recording") -> None:
    path, own = recording.path, option_words("plugins", recording.experiment.plugin_files())
    suggest(("replay", path), ("explain", path, "--step", int(recording.lengths[0]) - 1, *own), ("verify", path, *own))
