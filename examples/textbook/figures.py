"""Draws figures of Sutton and Barto's Reinforcement Learning, and prints the numbers that are read off them.

python examples/textbook/figures.py [FOLDER]
"""

import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import rlsim

HERE = Path(__file__).parent
SIZE = 5.4, 3.6


class Textbook:
    """Each figure is a method, which returns the picture and its numbers."""

    def __init__(self, folder, seed=0):
        self.folder = Path(folder)
        self.seed = seed
        self.numbers = itertools.count()

    def run(self, *what, **settings):
        what = [HERE / one if one.endswith(".toml") else one for one in what]
        return rlsim.run(*what, seed=self.seed, out=self.folder / f"{next(self.numbers)}.h5", **settings)

    def gradient_bandit(self):
        runs = {
            f"α = {rate}, {words} baseline": self.run("gradient-bandit.toml", learning_rate=rate, standardize=kind)
            for kind, words in (("baseline", "with"), ("none", "without"))
            for rate in (0.1, 0.4)
        }
        best = {label: 100 * mean(run, "optimal") for label, run in runs.items()}
        return rlsim.plot("optimal", *runs.values(), label=list(runs), size=SIZE), best

    def parameter_study(self):
        def earned(policy, **settings):
            return mean(self.run("bandit", policy, steps=1000, runs=2000, keep="summary", **settings), "reward")

        plain = {"optimizer": "sgd", "batch": 1, "standardize": "baseline"}
        lines = {
            "ε-greedy (ε)": {x: earned("eg", init="free", epsilon=x) for x in 2.0 ** np.arange(-7, -1)},
            "gradient (α)": {x: earned("pg", learning_rate=x, **plain) for x in 2.0 ** np.arange(-5, 2)},
            "UCB (c)": {x: earned("ucb", scale=1, c=x) for x in 2.0 ** np.arange(-4, 3)},
            "optimistic (Q₀)": {
                x: earned("eg", init="free", epsilon=0, step_size=0.1, initial_value=x) for x in 2.0 ** np.arange(-2, 3)
            },
        }
        read = {f"{label} at {x:g}": lines[label][x] for label, x in zip(lines, (1 / 16, 1 / 4, 1, 1), strict=True)}
        return curves(lines, "setting", "mean reward over 1,000 steps", "log"), read

    def gridworld(self):
        figure = Figure(SIZE, layout="constrained")
        read = {}
        for axes, policy in zip(figure.subplots(1, 2), ("random", None), strict=True):
            solution = rlsim.solve("gridworld", policy=policy, discount=0.9, plugins=HERE / "problems.py")
            values = solution.values[np.argsort(solution.states)].reshape(5, 5)
            axes.imshow(values, cmap="Blues", vmax=2 * values.max() - values.min())
            for (row, column), value in np.ndenumerate(values):
                axes.text(column, row, f"{value:.1f}", ha="center", va="center")
            axes.set(title=f"{policy or 'best'} policy", xticks=[], yticks=[])
            read[f"v(A), {policy or 'best'}"] = values[0, 1]
        return figure, read

    def blackjack(self):
        solution = rlsim.solve("blackjack")
        learned = self.run("blackjack.toml")
        hits = [state for state, (sticks, _) in zip(solution.states, solution.greedy, strict=True) if not sticks]
        read = {
            f"lowest sum to stick on, {words} a usable ace": [
                1 + max(one.hand.total for one in hits if (one.dealer, one.hand.usable_ace) == (dealer, ace))
                for dealer in range(1, 11)
            ]
            for ace, words in ((False, "without"), (True, "with"))
        }
        read["best return"] = solution.value
        read["return of the learned policy"] = rlsim.solve("blackjack", policy=learned, greedy=True).value
        return rlsim.plot("map", learned, name="usable_ace=0", size=(5.4, 7)), read

    def windy(self):
        learned = self.run("windy.toml")
        episodes = learned.episodes()
        read = {
            "shortest path": -rlsim.solve("grid", map="windy").value,
            "episodes by step 8,000": learned.episode_count / learned.runs,
            "length of those in its last 1,000 steps": episodes["length"][
                episodes["start"] + episodes["length"] > 7000
            ].mean(),
        }
        return rlsim.plot("map", learned, size=(5.4, 7)), read

    def maximisation_bias(self):
        runs = {
            name: self.run("maximisation-bias.toml", double=name != "Q-learning") for name in ("Q-learning", "double")
        }
        figure = rlsim.plot(
            "column", *runs.values(), name="left", over="episodes", smooth=1, label=list(runs), size=SIZE
        )
        read = {}
        for name in runs:
            left = [100 * point["mean"] for point in figure.data if point["label"] == name]
            read |= {f"{name}, at most": max(left), f"{name}, at episode 300": left[-1]}
        return figure, read

    def walk_error(self, **settings):
        """The root mean square error after each of ten episodes, averaged."""
        errors = []
        for episodes in range(1, 11):
            values = self.run("walk.toml", episodes=episodes, **settings).read("snapshots/policy/values")[-1]
            errors.append(np.sqrt(np.mean((values[:, 1:20, 0] - np.linspace(-0.9, 0.9, 19)) ** 2, axis=1)))
        return np.mean(errors)

    def walk(self):
        rates = 0.1, 0.2, 0.3, 0.4, 0.6, 0.8
        lines = {f"n = {n}": {rate: self.walk_error(n_step=n, step_size=rate) for rate in rates} for n in (1, 4, 32)}
        lines["λ = 0.8"] = {rate: self.walk_error(n_step=1, trace_decay=0.8, step_size=rate) for rate in rates[:-1]}
        read = {f"{label}, α = {x}": lines[label][x] for label, x in zip(lines, (0.8, 0.4, 0.1, 0.3), strict=True)}
        return curves(lines, "α", "RMS error over 10 episodes"), read

    def dyna_maze(self):
        runs = {f"{steps} planning steps": self.run("dyna-maze.toml", planning=steps) for steps in (0, 5, 50)}
        figure = rlsim.plot("column", *runs.values(), name="length", log_y=True, label=list(runs), size=SIZE)
        short = [point for point in figure.data if point["mean"] < 25]
        return figure, {label: min(one["episodes"] for one in short if one["label"] == label) for label in runs}

    def mountain_car(self):
        runs = {f"α = {rate}/8": self.run("mountain-car.toml", step_size=rate) for rate in (0.1, 0.2, 0.5)}
        figure = rlsim.plot("column", *runs.values(), name="length", log_y=True, smooth=10, label=list(runs), size=SIZE)
        return figure, {point["label"]: point["mean"] for point in figure.data if point["episodes"] == 500}


FIGURES = (
    "gradient_bandit",
    "parameter_study",
    "gridworld",
    "blackjack",
    "windy",
    "maximisation_bias",
    "walk",
    "dyna_maze",
    "mountain_car",
)


def mean(recording, measure):
    return rlsim.compare(recording, measure=measure).entries[0].final.mean


def curves(lines, xlabel, ylabel, xscale="linear"):
    figure = Figure(SIZE, layout="constrained")
    axes = figure.subplots()
    for label, points in lines.items():
        axes.plot(list(points), list(points.values()), marker="o", markersize=4, label=label)
    axes.set(xlabel=xlabel, ylabel=ylabel, xscale=xscale)
    axes.legend(frameon=False)
    return figure


if __name__ == "__main__":
    out = Path(sys.argv[1] if len(sys.argv) > 1 else "figures")
    out.mkdir(parents=True, exist_ok=True)
    for name in FIGURES:
        with tempfile.TemporaryDirectory() as folder:
            figure, read = getattr(Textbook(folder), name)()
        figure.savefig(path := out / f"{name.replace('_', '-')}.png", dpi=100)
        print(path, *(f"  {label}: {np.round(value, 4)}" for label, value in read.items()), sep="\n", flush=True)
