"""The rows of `peers.py` on networks. The peers are in `deep_rivals.py`."""

import os

from timing import rate, rival, rlsim, seconds

PPO = "ppo hidden=[{0},{0}] critic_hidden=[{0},{0}] rollout=2048 epochs=4 learning_rate=1e-3 critic_learning_rate=1e-3"
USUAL_PPO = f"{PPO.format(64)} minibatch=512 --envs 16"
PLAIN_DQN = "dqn double=false n_step=1 buffer=50000 warmup=0"
DEEP_RIVALS = "deep_rivals.py"


def _rltools(name):
    """With one thread for OpenBLAS, which is its quickest, and no setting that could pin a slow kernel."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    environment |= {"OPENBLAS_NUM_THREADS": "1", "RL_TOOLS_DISABLE_MKL": "1"}
    if prefix := os.environ.get("OPENBLAS_PREFIX"):
        environment |= {
            "CPATH": f"{prefix}/include",
            "LIBRARY_PATH": f"{prefix}/lib",
            "LD_LIBRARY_PATH": f"{prefix}/lib",
        }
    return rival(name, DEEP_RIVALS, environment)


def _row(work, ours, peer, theirs, goal):
    return work, f"{ours:,.0f} steps/s", peer, f"{theirs:,.0f}", f"{ours / theirs:.1f}×", f"{goal}×"


def deep():
    yield _row("PPO, 1 run", rate(f"cartpole {USUAL_PPO}", 1, 2_000_000, 3), "RLtools", _rltools("rltools_ppo_one"), 2)
    many = rate(f"cartpole {USUAL_PPO}", 16, 204_800, 3)
    yield _row("PPO, 16 runs", many, "RLtools", _rltools("rltools_ppo_many"), 1.5)
    yield _row("the same", many, "rejax", rival("rejax_ppo_many", DEEP_RIVALS), 1.5)
    yield _row("DQN", rate(f"cartpole {PLAIN_DQN}", 1, 100_000, 3), "JAX", rival("jax_dqn", DEEP_RIVALS), 2)
    yield _row("SAC", rate("pendulum sac", 1, 10_000), "RLtools", _rltools("rltools_sac"), 1.5)
    ours = rate(f"gym:CartPole-v1 {USUAL_PPO}", 1, 204_800, 3)
    yield _row("PPO on `gym:CartPole-v1`", ours, "Stable-Baselines3", rival("stable_baselines_ppo", DEEP_RIVALS), 4)


def shapes():
    works = {
        "PPO, width 17": (f"{PPO.format(17)} minibatch=512 --envs 16", 1_000_000),
        "PPO, width 256": (f"{PPO.format(256)} minibatch=512 --envs 16", 100_000),
        "PPO, minibatch 32": (f"{PPO.format(64)} minibatch=32 --envs 16", 300_000),
        "PPO, 1 environment": (f"{PPO.format(64)} minibatch=512", 1_000_000),
        "PPO, 256 environments": (f"{PPO.format(64)} minibatch=512 --envs 256", 1_000_000),
        "DQN, double with 3 steps": ("dqn warmup=0", 50_000),
        "DQN, minibatch 32": (f"{PLAIN_DQN} minibatch=32", 50_000),
    }
    for work, (line, steps) in works.items():
        yield work, f"{rate(f'cartpole {line}', 1, steps, 3):,.0f} steps/s", "", "", "", ""
    for index, line in enumerate([f"cartpole {USUAL_PPO}", "cartpole dqn", "pendulum sac"]):
        took = seconds(rlsim, f"run {line} --steps 1 -o a.h5 --force", cache=f"cold{index}")
        yield f"first ever `{' '.join(line.split()[:2])}`", f"{took:.1f} s", "", "", "", "under 15 s"
