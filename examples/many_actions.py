"""How eg and ucb converge as the number of actions grows from 10 to 10,000.

    python examples/many_actions.py [--runs N] [--steps N] [FOLDER]

Records the testbed with each number of arms, and draws FOLDER/many-actions.png.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import rlsim

ARMS = [10, 100, 1_000, 10_000]
POLICIES = {"eg": "eg, ε = 0.1", "ucb": "ucb, c = 2"}


def regret_curve(recording):
    """The mean regret a step in windows that grow with time, and the middle of each window."""
    steps, totals = recording.read("totals/step"), recording.read("totals/info/regret").mean(axis=1)
    rows = np.unique(np.searchsorted(steps, np.geomspace(1, steps[-1], 45).round()))
    steps, totals = steps[rows], totals[rows]
    return np.sqrt(steps[1:] * steps[:-1]), np.diff(totals) / np.diff(steps)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("recordings/many-actions"))
    parser.add_argument("--runs", default="10")
    parser.add_argument("--steps", default="100k")
    given = parser.parse_args()

    sweep = rlsim.sweep(
        "bandit",
        list(POLICIES),
        arms=ARMS,
        runs=given.runs,
        steps=given.steps,
        seed=0,
        keep="summary",
        out=given.folder,
    )
    if sweep.failed:
        raise SystemExit(sweep.failed[0].error)

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = dict(zip(POLICIES, figure.subplots(1, 2, sharey=True), strict=True))
    print("policy    arms  regret a step at the end")
    for cell in sweep.cells:
        recording = rlsim.open(cell.file)
        policy, arms = recording.header.policy.name, recording.problem.choices
        steps, regret = regret_curve(recording)
        panels[policy].plot(steps, regret, label=f"{arms:,} arms")
        print(f"{policy:6}  {arms:6,}  {regret[-1]:.4f}")
    for policy, axes in panels.items():
        axes.set(title=POLICIES[policy], xscale="log", xlabel="steps", ylim=(0, 5))
        axes.spines[["top", "right"]].set_visible(False)
    panels["eg"].set_ylabel(f"regret a step, mean of {given.runs} runs")
    figure.legend(*panels["eg"].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(given.folder / "many-actions.png", dpi=130)
    print(f"Wrote {given.folder / 'many-actions.png'}.")


if __name__ == "__main__":
    main()
