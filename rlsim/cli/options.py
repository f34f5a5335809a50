"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click


def experiment_words(words: tuple[str, ...]) -> tuple[tuple[str, ...], dict[str, Any]]:
    """The plugins or the TOML file that come first, and the settings that follow."""
    from rlsim.loading.values import parse_assignments
    from rlsim.runs.request import is_toml

    count = 1 if is_toml(words[0]) or (len(words) > 1 and "=" in words[1].partition(":")[0]) else 2
    return words[:count], parse_assignments(words[count:])


def stacked(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


PATH = click.Path(path_type=Path)

file = click.argument("file", type=PATH)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
plugins = click.option("--plugin", "plugins", multiple=True, metavar="FILE.py", help="A file of plugins. Repeatable.")
force = click.option("--force", is_flag=True, default=None, help="Replace the output if it exists.")
threads = click.option("--threads", metavar="N", help="By default, one for each core. Results do not depend on it.")
run = click.option("--run", type=int, default=0, metavar="R", help="Which run, numbered from 0.")
episode = click.option("--episode", metavar="E", help="A number, or first, last, best or worst.")
step_range = click.option("--steps", metavar="A:B", help="The steps from A up to, but not including, B.")
measure = stacked(
    click.option(
        "--measure", metavar="NAME", help="final, reward, length, regret, steps_to_solve, or a recorded number."
    ),
    click.option("--better", type=click.Choice(["lower", "higher"]), help="Which way the measure is better."),
)
budget = stacked(
    click.option("--steps", metavar="N", help="Steps in each run: 100000, 1e5 or 100k."),
    click.option("--episodes", metavar="N", help="Episodes in each run, in place of --steps."),
)
experiment = stacked(
    click.option("--agent", metavar="NAME", help="What learns. By default, the policy names one."),
    budget,
    click.option("--runs", metavar="N", help="How many independent runs.  [default: 1]"),
    click.option("--envs", metavar="N", help="Copies of the environment that feed each run's learner.  [default: 1]"),
    click.option("--seed", metavar="N", help="From 0 to 2**64-1. By default one is drawn and recorded."),
    click.option(
        "--from", "start_from", type=PATH, metavar="FILE", help="Start from the policy's memory in a recording."
    ),
    click.option(
        "--at", metavar="STEP|best", help="With --from: its memory before this step, or at its best evaluation."
    ),
    click.option("--keep", type=click.Choice(["steps", "summary"]), help="summary keeps only totals and episodes."),
    click.option("--snapshot-every", metavar="N", help="Also take a snapshot every N steps."),
    click.option("--evaluate-every", metavar="STEPS", help="Play greedy test episodes, and keep the best policy."),
    click.option("--evaluate-episodes", metavar="N", help="Test episodes in each evaluation.  [default: 10]"),
    threads,
    click.option("--interpret", is_flag=True, default=None, help="Run as plain Python, for debugging."),
    plugins,
)
