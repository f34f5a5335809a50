import functools
import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import attrs
import numpy as np

import rlsim
from rlsim import (
    AUTO,
    Array,
    Data,
    Discrete,
    Environment,
    InputError,
    Outcome,
    Problem,
    Rng,
    argument,
    hookimpl,
    kept,
    setting,
)


@attrs.frozen
class Table(Environment):
    """A contextual bandit from a CSV or Parquet file, as table:FILE. Each step shows a row, and asks for an action."""

    file: str = argument("the table, which the recording keeps")
    label: str = setting("", "the column that names the right action, which pays 1 where the others pay 0")
    rewards: list[str] = setting([], "in place of label, a column for each action, such as pay_*")
    context: list[str] = setting(["*"], "the columns that the policy sees; * is all the others")
    categories: list[str] = setting([], "columns of the context whose numbers are only names")
    decimal: Literal[".", ",", "auto"] = setting(AUTO, "the mark that begins a fraction")
    order: Literal["random", "file"] = setting("random", "random draws each row anew; file goes through them in turn")
    checksum: str = setting(AUTO, "of the table as it was read; another table is refused")
    data: Data = kept()

    def vet(self) -> None:
        if self.data is None:
            raise InputError("The recording lacks its table.")

    def prepare(self) -> "Table":
        columns = self.label, *(",".join(names) for names in (self.rewards, self.context, self.categories))
        data = self.data or read(Path(self.file), *columns, self.decimal)
        checksum = checksum_of(data, columns)
        if self.checksum not in (AUTO, checksum):
            raise InputError(
                f"The table or its columns differ from those of checksum={self.checksum}. Start a new run."
            )
        return attrs.evolve(self, file=Path(self.file).name, checksum=checksum, data=data)

    @cached_property
    def observations(self) -> Array:
        return np.asarray(self.data.arrays["observation"])

    @cached_property
    def payouts(self) -> Array:
        """For each row and action."""
        return np.asarray(self.data.arrays["reward"])

    @cached_property
    def best(self) -> Array:
        return np.asarray(self.payouts.max(axis=1), float)

    @cached_property
    def in_turn(self) -> bool:
        return self.order == "file"

    def describe(self) -> Problem:
        return self.data.problem

    def reset(self, rng: Rng) -> int:
        return 0 if self.in_turn else int(rng.integers(len(self.payouts)))

    def observe(self, state: int) -> Any:
        return self.observations[state]

    def expected_reward(self, state: int, action: int) -> float:
        return float(self.payouts[state, action])

    def step(self, state: int, action: int, rng: Rng) -> Outcome:
        reward = self.expected_reward(state, action)
        regret = self.best[state] - reward
        row = (state + 1) % len(self.payouts) if self.in_turn else rng.integers(len(self.payouts))
        return Outcome(row, reward, info=(regret, regret == 0))


def checksum_of(data: Data, columns: tuple[str, ...]) -> str:
    digest = hashlib.sha256(repr(columns).encode())
    for _, values in sorted(data.arrays.items()):
        digest.update(np.ascontiguousarray(values).data)
    return f"sha-{digest.hexdigest()[:12]}"


def read(path: Path, label: str, rewards: str, *others: str) -> Data:
    if not path.name or bool(label) == bool(rewards):
        raise InputError(
            "Name a file and its label column, as in table:digits.csv label=digit, or in place of that, a column of "
            "rewards for each action, as in rewards=pay_*."
        )
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    return _read(path, hashlib.sha256(path.read_bytes()).digest(), label, rewards, *others)


@functools.lru_cache(1)  # planning a run prepares its environment more than once
def _read(path: Path, contents: bytes, label: str, rewards: str, seen: str, categories: str, decimal: str) -> Data:
    tables = rlsim.tables
    table = tables.TableReader(path, [label, rewards, seen], None if decimal == AUTO else decimal)
    choice = table.pick_one(label) if label else None
    paying = table.pick(rewards)
    context = tables.Context.of(table, seen, categories, [choice] if choice else paying)
    rows, columns, _ = table.read_all([*context.numbers, *paying], context.categories, choice)
    space = context.space()
    if choice:
        actions = tables.actions_of(table, choice)
        payouts = np.zeros((len(rows), actions.count), np.uint8)
        payouts[np.arange(len(rows)), tables.action_numbers(table, choice, actions)[columns[choice]]] = 1
    else:
        actions = Discrete(len(paying), labels=tables.action_names(paying, rewards))
        payouts = np.column_stack([columns[name] for name in paying])
    problem = Problem(
        observations=space,
        actions=actions,
        discount=0,
        info=("regret", "optimal"),
        binary_rewards=bool(np.isin(payouts, (0, 1)).all()),
        steps=max(len(rows), 5000),
        from_table=True,
    )
    observations = context.encode(space, context.places(space), columns, len(rows))
    return Data(problem, {"observation": observations, "reward": payouts})


@hookimpl
def rlsim_environment() -> type[Environment]:
    return Table
