"""A table of logged decisions as a recording.

The spaces are only known after the last row. So the table is parsed once, into a temporary file of numbers.
"""

import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.names import category
from rlsim.contract.policy import IMPOSSIBLE_PROBABILITY, ROUNDING
from rlsim.contract.problem import Problem
from rlsim.contract.spaces import Array, Box, Dimension, Discrete, Space
from rlsim.storage.header import Budget, Header, libraries
from rlsim.storage.lock import WriteLock, unwritable
from rlsim.storage.log_writer import write_log
from rlsim.tables.encoding import Context, action_numbers, actions_of
from rlsim.tables.reader import Block, Names, TableReader

_BLOCK_CELLS = 1 << 22  # of observations, at one time
_STARTS = "="  # a column that no table has: whether a row starts an episode


class _Episodes:
    """Finds where they start. Their rows must lie together."""

    def __init__(self, table: TableReader, column: str) -> None:
        self._table = table
        self._column = column
        self._latest: str | None = None
        self.seen: set[str] = set()

    def starts(self, block: Block) -> Array:
        labels, numbers = np.unique(np.array(list(map(category, block.keys)), object), return_inverse=True)
        codes = numbers[block.columns[self._column]]
        starts = np.append(labels[codes[0]] != self._latest, codes[1:] != codes[:-1])
        for row, label in zip(block.rows[starts].tolist(), labels[codes[starts]], strict=True):
            if not label:
                raise self._table.error(row, self._column, "is empty. Fill it in.")
            if label in self.seen:
                raise self._table.error(
                    row,
                    self._column,
                    f"goes back to the episode {label!r}. Sort the rows by episode, and then by time.",
                )
            self.seen.add(label)
        self._latest = labels[codes[-1]]
        return starts


class LoggedTable:
    def __init__(
        self,
        given: Any,
        continuous: bool,
        decimal: str | None,
        like: Problem | None,
        *,
        action: Names,
        context: Names,
        categories: Names,
        **single: str | None,
    ) -> None:
        if not action or not single["reward"]:
            raise InputError("Name the columns of the action and the reward, with `action=` and `reward=`.")
        if single["terminated"] and not single["episode"]:
            raise InputError("`terminated=` says how episodes end, so it needs `episode=` too.")
        self._table = table = TableReader(given, [action, *single.values(), context], decimal)
        self._like = like
        self._binary = True  # every reward so far is 0 or 1
        self._named = {role: table.pick_one(name) for role, name in single.items() if name}
        self._continuous = continuous or (like is not None and not like.choices)
        self._actions = table.pick(action, self._named.values())
        if len(self._actions) > 1 and not self._continuous:
            raise InputError("An action is one column of choices. If it is several numbers, give `continuous=True`.")
        if like and like.from_table and not (context or categories):
            self._context = Context.like(table, like.observations)
        else:
            self._context = Context.of(table, context, categories, [*self._actions, *self._named.values()])
        self._episodes = _Episodes(table, self._named["episode"]) if "episode" in self._named else None

    def _parse(self, spool: IO[bytes]) -> int:
        """Returns how many blocks it has written."""
        table, named = self._table, self._named
        numbers = [name for role, name in named.items() if role != "episode"] + self._actions * self._continuous
        choice = None if self._continuous else self._actions[0]
        count = 0
        for block in table.read(
            [*numbers, *self._context.numbers], self._context.categories, choice, named.get("episode")
        ):
            self._context.require_small()
            if column := named.get("probability"):
                chances = block.columns[column]
                possible = (chances > 0) & (self._continuous | (chances <= 1 + ROUNDING))
                table.require(block, column, possible, f"That {IMPOSSIBLE_PROBABILITY}")
            if column := named.get("terminated"):
                table.require(block, column, np.isin(block.columns[column], (0, 1)), "It must be 0 or 1.")
            for column in self._actions * self._continuous:
                table.require(block, column, np.abs(block.columns[column]) < 1e38, "That is too large an action.")
            rewards = block.columns[named["reward"]]
            self._binary = self._binary and bool(np.all((rewards == 0) | (rewards == 1)))
            if self._episodes:
                block.columns[_STARTS] = self._episodes.starts(block)
            pickle.dump(block.columns, spool, pickle.HIGHEST_PROTOCOL)
            count += 1
        return count

    def _spaces(self) -> tuple[Space, Space]:
        table, like = self._table, self._like
        observations = like.observations if like and like.from_table else self._context.space()
        if like and self._continuous and (like.choices or like.actions.size != len(self._actions)):
            raise InputError("The other recording's actions are not these. Leave out `like=`.")
        if like:
            return observations, like.actions
        if not self._continuous:
            return observations, actions_of(table, self._actions[0])
        ranges = (Dimension(name, table.columns[name].low, table.columns[name].high) for name in self._actions)
        return observations, Box(tuple(ranges))

    def _steps(self, problem: Problem, spool: IO[bytes], count: int) -> Iterator[dict[str, Array]]:
        places = self._context.places(problem.observations)
        choices = None
        if isinstance(problem.actions, Discrete):
            choices = action_numbers(self._table, self._actions[0], problem.actions)

        def encode(columns: dict[str, Array]) -> dict[str, Array]:
            named = {role: columns[name] for role, name in self._named.items()}
            rows = len(named["reward"])
            observations = self._context.encode(problem.observations, places, columns, rows)
            actions = np.column_stack([columns[name] for name in self._actions])
            ended = columns.get(_STARTS, np.zeros(rows, bool))
            terminated = ended & (named.get("terminated", 1) != 0)
            return {
                "observation": observations,
                "next_observation": observations,  # what followed an episode's last step is not known
                "action": actions if choices is None else choices[actions[:, 0]],
                "probability": named.get("probability", np.full(rows, np.nan)),
                "reward": named["reward"],
                "terminated": terminated.view(np.uint8),
                "truncated": (ended & ~terminated).view(np.uint8),
            }

        height = max(1, _BLOCK_CELLS // problem.observations.size)
        following = pickle.load(spool)
        for left in reversed(range(count)):
            columns = following
            following = pickle.load(spool) if left else {_STARTS: [True]}
            if self._episodes:  # a row ends one if the next row starts one
                columns[_STARTS] = np.append(columns[_STARTS][1:], following[_STARTS][0])
            for top in range(0, len(columns[self._named["reward"]]), height):
                yield encode({name: values[top : top + height] for name, values in columns.items()})

    def write(self, discount: float, lock: WriteLock, shown: Path) -> None:
        with tempfile.TemporaryFile(dir=lock.path.parent) as spool:
            try:
                count = self._parse(spool)
                spool.seek(0)
            except OSError as error:
                raise unwritable(shown, error) from None
            observations, actions = self._spaces()
            problem = Problem(
                observations=observations,
                actions=actions,
                discount=discount if self._episodes else 0,
                endless=not self._episodes,
                binary_rewards=self._binary,
                from_table=True,
            )
            header = Header(
                problem=problem,
                runs=1,
                budget=Budget(episodes=len(self._episodes.seen) if self._episodes else None),
                imported=Path(self._table.name).name,
                libraries=libraries("pyarrow"),
            )
            write_log(lock, shown, header, self._steps(problem, spool, count))
