"""Tunes Sarsa on the windy gridworld with Optuna, which you install with `pip install optuna`.

python examples/tune.py
"""

import tempfile
from pathlib import Path

import optuna

import rlsim


def episode_length(settings, seed):
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "trial.h5")
        recording = rlsim.run("grid", "sarsa", map="windy", episodes=100, runs=20, seed=seed, out=out, **settings)
        return rlsim.compare(recording, measure="whole:length").entries[0].final


def objective(trial):
    trial.suggest_float("epsilon", 0.001, 0.5, log=True)
    trial.suggest_float("step_size", 0.05, 1)
    trial.suggest_float("trace_decay", 0.01, 0.95)
    return episode_length(trial.params, seed=0).mean  # one seed gives every trial the same noise


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="minimize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, n_trials=30)
    print("Best settings:", study.best_params)
    print(f"Steps an episode on a fresh seed, as the best trial was lucky: {episode_length(study.best_params, 1)}")
    print(f"With the defaults: {episode_length({}, 1)}")
