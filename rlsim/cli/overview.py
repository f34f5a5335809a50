"""What `run`, `info` and their kin print about a recording."""

from typing import TYPE_CHECKING

from rlsim.cli.flags import option_words
from rlsim.cli.output import print_json, say, suggest

if TYPE_CHECKING:
    from rlsim import Recording


def print_overview(recording: "Recording", as_json: bool, detailed: bool = False) -> None:
    from rlsim.analysis.formatting import describe_settings, describe_size
    from rlsim.storage.header import jsonable

    header = recording.header
    summary = recording.summary()
    status = recording.status
    if as_json:
        experiment = jsonable(header)
        facts = {"file": recording.path, "status": status, "complete": recording.complete, "seed": header.seed}
        described = {"problem": experiment.pop("problem"), "experiment": experiment} if detailed else {}
        print_json(
            {**facts, **{field.name: getattr(summary, field.name) for field in summary.__attrs_attrs__}, **described}
        )
        return
    names = " + ".join(plugin.name for plugin in header.plugins.values()) or header.provenance
    size = describe_size(recording) if header.simulated or not header.plugins else header.provenance
    say(f"{names if header.plugins else names[0].upper() + names[1:]}: {size}.")
    if detailed:
        say(*(" ".join([f"{kind:<12}", which, *settings]) for kind, which, settings in describe_settings(header)), "")
    say(summary, f"Recorded in {recording.path} ({recording.path.stat().st_size / 1e6:,.1f} MB).")
    resumable = header.simulated
    if status == "live":
        say("It is still being written.")
    elif status == "killed":
        say(
            "Its writer was killed. `rlsim recover` makes it an ordinary file."
            + (" `rlsim resume` goes on." if resumable else "")
        )
    elif not recording.complete:
        say(f"It stopped short of its {header.budget}. `rlsim resume` goes on.")


def suggest_next(recording: "Recording") -> None:
    path = recording.path
    own = option_words("plugins", recording.experiment.plugin_files())
    suggest(("replay", path), ("explain", path, "--step", int(recording.lengths[0]) - 1, *own), ("verify", path, *own))
