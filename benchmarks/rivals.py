"""The peers, each written as its own users would write it for speed. `peers.py` runs one by name.

Each returns steps a second at its best batch size, but for `stable_baselines`, which returns seconds.
"""

import collections
import statistics
import sys
import time

import numpy as np
from timing import median_of, seconds

BATCHES = (1024, 4096, 16384, 65536)
STEPS = 10_000_000  # in one timing


def fastest(prepare, batches, steps=STEPS):
    """`prepare(batch, length)` gives a function that plays `length` steps in each of `batch` runs."""
    rates = []
    for batch in batches:
        play = prepare(batch, steps // batch)
        play()  # compiles
        rates.append(batch * (steps // batch) / median_of(lambda: seconds(play)))  # noqa: B023
    return max(rates)


def gymnasium_vector():
    import gymnasium

    def prepare(batch, length):
        environment, dice = gymnasium.make_vec("CartPole-v1", batch, "vector_entry_point"), np.random.default_rng(0)
        environment.reset(seed=0)
        return lambda: collections.deque((environment.step(dice.integers(2, size=batch)) for _ in range(length)), 0)

    return fastest(prepare, BATCHES)


def linucb():
    """Disjoint LinUCB on the digits, with all actions' products in one call of BLAS."""
    from sklearn.datasets import load_digits
    from threadpoolctl import threadpool_limits

    pixels, digits = load_digits(return_X_y=True)
    pixels = pixels / 16
    rows = np.random.default_rng(0).integers(len(digits), size=20_000).tolist()

    def play():
        inverses = np.tile(np.eye(64), (10, 1, 1))
        stacked = inverses.reshape(-1, 64)
        weights = np.zeros((10, 64))
        for row in rows:
            x = pixels[row]
            spreads = (stacked @ x).reshape(10, 64)
            estimates = weights @ x
            variances = spreads @ x
            action = (estimates + np.sqrt(variances)).argmax()
            gain = spreads[action] / (1 + variances[action])
            weights[action] += gain * ((action == digits[row]) - estimates[action])
            inverses[action] -= gain[:, None] * spreads[action]

    with threadpool_limits(1):  # quicker on so small a product
        return len(rows) / median_of(lambda: seconds(play))


def _gymnax():
    import gymnax
    import jax

    environment, rules = gymnax.make("CartPole-v1")
    reset = jax.vmap(lambda key: environment.reset(key, rules))

    def step(key, state, action):
        return jax.vmap(lambda *given: environment.step(*given, rules))(
            jax.random.split(key, len(action)), state, action
        )

    return jax, reset, step


def _random_play(batch, length, keep):
    jax, reset, step = _gymnax()

    def one(carry, key):
        (observation, state, total), (choosing, moving) = carry, jax.random.split(key)
        action = jax.random.bernoulli(choosing, shape=(batch,)).astype("int32")
        following, state, reward, *ends, _ = step(moving, state, action)
        row = (observation, action.astype("int8"), reward, *ends) if keep else None
        return (following, state, total + reward * ends[0]), row

    start = (*reset(jax.random.split(jax.random.key(0), batch)), np.zeros(batch, "float32"))
    return start, jax.jit(lambda carry, seed: jax.lax.scan(one, carry, jax.random.split(jax.random.key(seed), length)))


def gymnax_random():
    import jax

    def prepare(batch, length):
        start, play = _random_play(batch, length, keep=False)
        return lambda: jax.block_until_ready(play(start, 1))

    return fastest(prepare, BATCHES)


def gymnax_h5py():
    import h5py

    def prepare(batch, length):
        block = length // 16
        start, play = _random_play(batch, block, keep=True)

        def record():
            with h5py.File("raw.h5", "w") as file:
                carry, columns = play(start, 0)
                datasets = [
                    file.create_dataset(str(index), (length, *one.shape[1:]), one.dtype)
                    for index, one in enumerate(columns)
                ]
                for index in range(16):
                    finished = columns
                    if index < 15:  # the next block is played while this one is written
                        carry, columns = play(carry, index + 1)
                    for dataset, rows in zip(datasets, finished, strict=True):
                        dataset[index * block : (index + 1) * block] = np.asarray(rows)

        return record

    return fastest(prepare, BATCHES, 2**24)


def _ucb(batch, length):
    import jax
    import jax.numpy as jnp

    reach = 100.0**2 * jnp.sin(2 * jnp.radians(jnp.arange(1, 91))) / 9.81

    def one(carry, given):
        (visits, values), (count, gust) = carry, given
        scores = jnp.where(visits > 0, values + 2 * 118.0 * jnp.sqrt(jnp.log(count + 1.0) / visits), jnp.inf)
        action = jnp.argmax(scores)
        visits = visits.at[action].add(1)
        return (visits, values.at[action].add((reach[action] * gust * gust - values[action]) / visits[action])), None

    def run(key):
        gusts = jax.random.uniform(key, (length,), minval=0.9, maxval=1.1)
        return jax.lax.scan(one, (jnp.zeros(90), jnp.zeros(90)), (jnp.arange(length), gusts))[0]

    keys = jax.random.split(jax.random.key(0), batch)
    play = jax.jit(jax.vmap(run) if batch > 1 else lambda keys: run(keys[0]))
    return lambda: jax.block_until_ready(play(keys))


def ucb_one():
    return fastest(_ucb, [1], 3_000_000)


def ucb_many():
    return fastest(_ucb, (64, 256, 1024, 4096), 6_000_000)


def reinforce():
    """Independent learners with four weights each, updated by Adam every 500 steps."""
    import jax.numpy as jnp
    import optax

    (jax, reset, step), optimizer, horizon = _gymnax(), optax.adam(0.2), 500

    def prepare(batch, length):
        def update(carry, key):
            weights, moments, place = carry

            def act(place, key):
                (observation, state), (choosing, moving) = place, jax.random.split(key)
                chance = jax.nn.sigmoid((weights * observation).sum(-1))
                action = jax.random.bernoulli(choosing, chance).astype("int32")
                following, state, reward, *ends, _ = step(moving, state, action)
                return (following, state), ((action - chance)[:, None] * observation, reward, ends[0] | ends[-1])

            def discount(later, row):
                total = row[0] + 0.99 * later * ~row[1]
                return total, total

            place, (scores, rewards, ended) = jax.lax.scan(act, place, jax.random.split(key, horizon))
            returns = jax.lax.scan(discount, jnp.zeros(batch), (rewards, ended), reverse=True)[1]
            returns = (returns - returns.mean(0)) / (returns.std(0) + 1e-8)
            change, moments = optimizer.update(-(returns[..., None] * scores).mean(0), moments)
            return (weights + change, moments, place), None

        weights = jnp.zeros((batch, 4))
        start = weights, optimizer.init(weights), reset(jax.random.split(jax.random.key(0), batch))
        play = jax.jit(lambda: jax.lax.scan(update, start, jax.random.split(jax.random.key(1), length // horizon))[0])
        return lambda: jax.block_until_ready(play())

    return fastest(prepare, (256, 1024, 4096), 4096 * 2000)


def stable_baselines():
    """The median time over three seeds until 100 episodes average 475, with the settings of RL Baselines3 Zoo."""
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env

    class UntilSolved(BaseCallback):
        def _on_step(self):
            returns = [episode["r"] for episode in self.model.ep_info_buffer]
            return len(returns) < 100 or sum(returns) < 475 * 100

    def falling(first):  # to 0 over the Zoo's 100,000 steps, while the budget here is longer
        return lambda remaining: first * max(0.0, 1 - (1 - remaining) * 3)

    torch.set_num_threads(1)  # quicker than two on so small a network
    times = []
    for seed in range(3):
        tuned = {"n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20, "ent_coef": 0.0}
        model = PPO(
            "MlpPolicy",
            make_vec_env("CartPole-v1", 8, seed),
            falling(0.001),
            clip_range=falling(0.2),
            seed=seed,
            **tuned,
        )
        began = time.perf_counter()
        model.learn(300_000, callback=UntilSolved())
        times.append(time.perf_counter() - began)
    return statistics.median(times)


if __name__ == "__main__":
    print(globals()[sys.argv[1]]())
