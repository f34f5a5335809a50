"""Some steps of one run, as a table."""

from typing import TYPE_CHECKING, Any

from rlsim.cli.output import number, print_table, say
from rlsim.contract.spaces import Discrete, element_names
from rlsim.runs.picking import pick_span
from rlsim.runs.streaming import transition_blocks

if TYPE_CHECKING:
    from rlsim import Recording

_LATEST = 20
_WIDEST = 12  # elements of an observation or action that get columns


def steps_as_data(recording: "Recording", run: int, episode: int | str | None, steps: slice | None) -> dict[str, Any]:
    which, rows = pick_span(recording, run, episode, steps, _LATEST)
    found = recording.transitions(run, rows)
    return {"episode": which, **{field.name: getattr(found, field.name) for field in found.__attrs_attrs__}}


def print_steps(recording: "Recording", run: int, episode: int | str | None, steps: slice | None) -> None:

    problem = recording.problem
    (which, rows) = pick_span(recording, run, episode, steps, _LATEST)
    say(f"Run {run}, {'' if which is None else f'episode {which:,}, '}steps {rows.start:,} to {rows[-1]:,}.")
    total = 0.0
    for block in transition_blocks(recording, run, rows):
        columns = [("step", [*map(str, block.steps)])]
        if recording.envs > 1:
            columns.append(("env", [str(step % recording.envs) for step in block.steps]))
        for name, space, values in (
            ("observation", problem.observations, block.observation),
            ("action", problem.actions, block.action),
        ):
            if not isinstance(space, Discrete):
                columns += [
                    (head, [*map(number, one)])
                    for head, one in zip(element_names(space), values.T[:_WIDEST].tolist(), strict=False)
                ]
            elif space.count > 1 or name == "action":
                columns.append((space.name or name, [*map(space.label, values.tolist())]))
        numbers = {"probability": block.probability, "reward": block.reward, **block.info}
        columns += [(name, [*map(number, values.tolist())]) for name, values in numbers.items()]
        ends = zip(block.terminated, block.truncated, strict=True)
        columns.append(
            ("", ["terminated" if terminated else "truncated" if truncated else "" for terminated, truncated in ends])
        )
        print_table(
            [head for head, _ in columns], zip(*(cells for _, cells in columns), strict=True), left=[len(columns) - 1]
        )
        total += block.total_reward
    say(f"Total reward: {number(total)}")
