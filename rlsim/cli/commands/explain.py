from pathlib import Path
from typing import TYPE_CHECKING

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.output import number, print_json, print_table, say

if TYPE_CHECKING:
    from rlsim.runs.explain import Explanation

_ROWS = 20
_NUMBERS = 12


def _print_choices(found: "Explanation", problem: "rlsim.Problem") -> None:
    import numpy as np

    from rlsim.analysis.formatting import in_words
    from rlsim.contract.masks import MaskLayout

    columns = {"probability": found.probabilities} if found.probabilities is not None else {}
    columns |= found.action_scores
    if not columns:
        return

    def permits(index: int) -> bool:
        return MaskLayout.of(problem.actions).permits(found.allowed, np.ravel(found.choices[index]))

    order = np.lexsort(
        [-np.asarray(column, float) for column in (list(columns.values())[-1], next(iter(columns.values())))]
    )
    taken = [index for index in order if np.array_equal(found.choices[index], found.action)]
    shown = sorted({*order[:_ROWS], *taken}, key=None if len(order) <= _ROWS else list(order).index)
    rows = [
        [
            "→" if index in taken else "" if permits(index) else "masked",
            in_words(problem.actions, found.choices[index]),
            *(number(column[index].item()) for column in columns.values()),
        ]
        for index in shown
    ]
    say("")
    print_table(["", "action", *columns], rows, left=(0, 1))
    if len(shown) < len(order):
        say(f"… and {len(order) - len(shown):,} more, which --json lists.")


@click.command("explain")
@options.file
@click.option("--step", required=True, metavar="T", help="Numbered from 0.")
@options.run
@options.plugins
@options.as_json
def command(file: Path, step: str, run: int, plugins: tuple[str, ...], as_json: bool) -> None:
    """Say why an action was taken.

    Shows what the policy saw, each action's probability, and the policy's own scores at that moment.
    """
    from rlsim.analysis.formatting import in_words
    from rlsim.contract.spaces import is_integer

    recording = rlsim.open(file, plugins=plugins)
    found = rlsim.explain(recording, step, run)
    problem = recording.problem
    if as_json:
        print_json(found)
        return
    kind = "probability" if len(found.choices) or is_integer(problem.actions) or found.probability == 1 else "density"
    likelihood = (
        "an unknown probability" if found.probability != found.probability else f"{kind} {number(found.probability)}"
    )
    say(f"Run {found.run}, step {found.step:,}.")
    if not problem.bandit or problem.observations != rlsim.Discrete(1):
        say(f"The policy saw {in_words(problem.observations, found.observation)}.")
    action = in_words(problem.actions, found.action)
    how = "A fork forced" if found.forced else "It took"
    say(f"{how} {action}, with {likelihood}, and the reward was {number(found.reward)}.")
    if found.preferred is not None:
        say(f"It explored: its greedy action was {in_words(problem.actions, found.preferred)}.")
    for name, score in found.scores.items():
        if name not in found.action_scores:
            more = f" … ({score.size:,} in all)" if score.size > _NUMBERS else ""
            say(f"{name}: {', '.join(map(number, score.ravel()[:_NUMBERS].tolist()))}{more}")
    _print_choices(found, problem)
