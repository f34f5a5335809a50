"""The peers for networks, with the layers and updates of `deep.py`. Each returns steps a second, compilation left out.

RLtools needs g++ and OpenBLAS. If that is not the system's, name its folder in OPENBLAS_PREFIX.
"""

import functools
import multiprocessing
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from timing import median_of, seconds

HEADERS = Path(__file__).with_name("rltools")
ROLLOUT = 16 * 128
ROLLOUTS = 100


def _rltools(algorithm, environment, observations, activation, **settings):
    import rltools

    return getattr(rltools, algorithm)(
        {"path": str(HEADERS / environment), "action_dim": 1, "observation_dim": observations},
        interface_name=f"rlsim_{environment}",
        enable_evaluation=False,
        force_blas=True,
        ACTOR_ACTIVATION_FUNCTION=activation,
        CRITIC_ACTIVATION_FUNCTION=activation,
        **settings,
    )


def _train(module, seeds):
    for state in map(module.State, seeds):
        while not state.step():
            pass


def _rltools_ppo(runs):
    schedule = {"N_ENVIRONMENTS": 16, "ON_POLICY_RUNNER_STEPS_PER_ENV": 128, "BATCH_SIZE": 512, "N_EPOCHS": 4}
    module = _rltools("PPO", "cartpole", 4, "TANH", STEP_LIMIT=ROLLOUTS, **schedule)
    cores = min(runs, os.cpu_count())

    def train_all():
        process = multiprocessing.get_context("fork").Process
        workers = [process(target=_train, args=(module, range(core, runs, cores))) for core in range(cores)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        assert not any(worker.exitcode for worker in workers)

    return runs * ROLLOUTS * ROLLOUT / median_of(lambda: seconds(train_all))


def rltools_ppo_one():
    return _rltools_ppo(1)


def rltools_ppo_many():
    return _rltools_ppo(16)


def rltools_sac():
    module = _rltools("SAC", "pendulum", 3, "RELU", STEP_LIMIT=10_000, ACTOR_BATCH_SIZE=100, CRITIC_BATCH_SIZE=100)
    return 10_000 / median_of(lambda: seconds(_train, module, [0]))


def rejax_ppo_many():
    import gymnax
    import jax
    import rejax
    from gymnax.environments import CartPole

    class OneEnding(CartPole):  # rejax takes one flag for both kinds
        def step(self, *given):
            observation, state, reward, terminated, truncated, _ = super().step(*given)
            return observation, state, reward, terminated | truncated, {}

    steps = ROLLOUTS // 4 * ROLLOUT
    learner = rejax.PPO.create(
        env=OneEnding(),
        env_params=gymnax.make("CartPole-v1")[1],
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
        num_envs=16,
        num_steps=128,
        num_epochs=4,
        num_minibatches=4,
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": (64, 64)},
    ).replace(eval_callback=lambda *_: ())
    keys = jax.random.split(jax.random.PRNGKey(0), 16)
    train = jax.jit(lambda key: learner.train(key)[0])

    def in_threads():
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda key: jax.block_until_ready(train(key)), keys))

    together = jax.jit(jax.vmap(train))
    layouts = in_threads, lambda: jax.block_until_ready(together(keys))
    return 16 * steps / min(median_of(functools.partial(seconds, layout)) for layout in layouts)


def jax_dqn():
    """Random numbers and resets are drawn for 500 steps at once, which is much the faster way on a CPU."""
    import gymnax
    import jax
    import jax.numpy as jnp
    import optax

    environment, rules = gymnax.make("CartPole-v1")
    optimizer = optax.adam(5e-4)
    steps, period, capacity = 100_000, 500, 50_000
    key = jax.random.key(0)

    def q(layers, inputs):
        for index, (weights, biases) in enumerate(layers):
            inputs = (jax.nn.relu(inputs) if index else inputs) @ weights + biases
        return inputs

    def loss(layers, older, batch):
        seen, following, (action, reward, ended) = batch[:, :4], batch[:, 4:8], batch[:, 8:].T
        error = reward + 0.99 * (1 - ended) * q(older, following).max(1) - jnp.where(action, *q(layers, seen).T[::-1])
        return (error * error).mean()

    def one_period(carry, first):
        older = carry[0]

        def one_step(carry, drawn):
            layers, moments, buffer, seen, state = carry
            step, restart, uniforms = drawn
            explores = uniforms[0] < jnp.interp(step, jnp.array([0, 10_000]), jnp.array([1, 0.05]))
            action = jnp.where(explores, (uniforms[1] * 2).astype(int), q(layers, seen).argmax())
            following, state, reward, ended, _ = environment.step_env(key, state, action, rules)
            buffer = buffer.at[step % capacity].set(jnp.hstack([seen, following, action, reward, ended]))
            batch = buffer[(uniforms[2:] * jnp.minimum(step + 1, capacity)).astype(int)]
            change, moments = optimizer.update(jax.grad(loss)(layers, older, batch), moments)
            over = ended | (state.time >= 500)
            place = jax.tree.map(lambda new, old: jnp.where(over, new, old), restart, (following, state))
            return (optax.apply_updates(layers, change), moments, buffer, *place), None

        resetting, drawing = jax.random.split(jax.random.fold_in(key, first))
        restarts = jax.vmap(lambda one: environment.reset(one, rules))(jax.random.split(resetting, period))
        drawn = first + jnp.arange(period), restarts, jax.random.uniform(drawing, (period, 2 + 64))
        return jax.lax.scan(one_step, carry, drawn)

    shapes = (4, 64), (64, 64), (64, 2)
    layers = [(jax.nn.initializers.lecun_uniform()(key, shape), jnp.zeros(shape[1])) for shape in shapes]
    start = layers, optimizer.init(layers), jnp.zeros((capacity, 11)), *environment.reset(key, rules)
    train = jax.jit(lambda start: jax.lax.scan(one_period, start, jnp.arange(0, steps, period))[0][0])
    return steps / median_of(lambda: seconds(lambda: jax.block_until_ready(train(start))))


def stable_baselines_ppo():
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(1)  # quicker than two on so small a network
    model = PPO("MlpPolicy", make_vec_env("CartPole-v1", 16), n_steps=128, batch_size=512, n_epochs=4)
    model.learn(ROLLOUT)
    began = time.perf_counter()
    model.learn(50 * ROLLOUT)
    return 50 * ROLLOUT / (time.perf_counter() - began)


if __name__ == "__main__":
    print(globals()[sys.argv[1]]())
