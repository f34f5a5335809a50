"""Gymnasium environments with awkward spaces and habits."""

import copy

import gymnasium
import numpy as np
from gymnasium import spaces

NESTED = spaces.Dict(
    [
        ("zebra", spaces.Discrete(3, start=-1)),
        ("ant/legs", spaces.Tuple([spaces.MultiBinary(2), spaces.Box(-1, 1, (2,))])),
        ("moth", spaces.MultiDiscrete([2, 300], start=[5, -7])),
    ]
)
SPACES = {
    "offset": spaces.Discrete(200, start=-3),
    "box": spaces.Box(np.float32([-1, 0]), np.float32([1, 5])),
    "double": spaces.Box(-1, 1, (2, 2), np.float64),
    "scalar": spaces.Box(-1, 1, ()),
    "image": spaces.Box(0, 255, (32, 40, 3), np.uint8),
    "multi_discrete": spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[1, 1], [-2, 0]]),
    "multi_binary": spaces.MultiBinary([2, 3]),
    "tuple": spaces.Tuple([spaces.Discrete(4, start=10), spaces.Discrete(2)]),
    "nested": NESTED,
}


class Echo(gymnasium.Env):
    """Shows random observations, all in one buffer where it can, and keeps a diary of what really happened."""

    def __init__(self, observation_space, action_space, diary=None):
        self.observation_space, self.action_space = copy.deepcopy(observation_space), copy.deepcopy(action_space)
        self.diary, self.shown = [] if diary is None else diary, None

    def show(self):
        fresh = self.observation_space.sample()
        if isinstance(self.shown, np.ndarray):
            self.shown[...] = fresh
        else:
            self.shown = fresh
        return self.shown

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.show(), {}

    def step(self, action):
        assert action in self.action_space, action
        before, reward, fate = copy.deepcopy(self.shown), self.np_random.normal(), self.np_random.random()
        result = self.show(), reward, fate < 0.1, fate > 0.9
        self.diary.append(copy.deepcopy((before, action, *result)))
        return *result, {"fate": fate, "word": "text"}


def row(space, columns, index):
    """One step of a recording's columns, as a Gymnasium value."""
    if isinstance(space, spaces.Dict):
        return {key: row(member, columns[key.replace("/", ".")], index) for key, member in space.items()}
    if isinstance(space, spaces.Tuple):
        parts = columns if isinstance(columns, tuple) else columns.values()
        return tuple(row(member, part, index) for member, part in zip(space, parts, strict=True))
    return columns[index]


def assert_matches_diary(recording, diary, observation_space, action_space):
    steps = recording.transitions()
    assert len(steps) == len(diary) > 0
    for at, happened in enumerate(diary):
        recorded = (
            row(observation_space, steps.observation, at),
            row(action_space, steps.action, at),
            row(observation_space, steps.next_observation, at),
            steps.reward[at],
            steps.terminated[at],
            steps.truncated[at],
        )
        np.testing.assert_equal(recorded, happened)
