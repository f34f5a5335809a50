"""The loop. A tile is a few runs that advance side by side, one in each lane.

Each stage of a step passes over all lanes, so that it can use vector instructions, and stages meet only in arrays.
So this one text runs compiled, interpreted, or compiled but for the stages whose plugin needs the interpreter.
"""

import math
from typing import Any

import attrs

from rlsim.contract.agent import Step
from rlsim.contract.environment import Environment
from rlsim.contract.masks import MaskLayout
from rlsim.contract.math import confine, single
from rlsim.contract.rng import AGENT, ENVIRONMENT, POLICY, RESET, Rng
from rlsim.contract.rows import flat, keep, load, store
from rlsim.contract.spaces import Array
from rlsim.engine.limits import Limits

# The elements of `cursor`: where the loop is, in case it raises. CULPRIT is a stream number.
CULPRIT, STEP, LANE = range(3)
# The elements of `counts`: lanes that are playing, lanes that wait for a reset, and episodes in the log.
PLAYING, ENDED, LOGGED = range(3)


class Violation(ValueError):
    """A plugin broke the contract. The arguments are what it did, and the array of the tile that shows it."""


@attrs.frozen(kw_only=True, eq=False)
class Tile:
    environment: Environment
    actor: Any  # the policy, or its greedy form
    agent: Any  # from `learner`

    lanes: int
    occupied: int  # the lanes beyond these have no run
    time_limit: int
    episode_budget: int
    recording: bool
    restricted: int  # 1 or 0; without restrictions all lanes share one row of `allowed`
    choices: int
    mask: MaskLayout
    forced_step: int
    forced_action: Array  # one row
    observation_limits: Limits
    action_limits: Limits
    action_low: Array
    action_high: Array
    action_circular: Array

    cursor: Array
    counts: Array
    halt: Array  # another thread sets it to stop the loop at the next step
    keys: Array
    playing: Array
    ended: Array  # the lanes that wait for a reset

    # What a snapshot holds. Each has a row for each lane.
    states: Any
    memories: Any
    notes: Any
    observation: Array
    allowed: Array
    started: Array  # the step at which the episode began
    episodes: Array
    episode_reward: Array
    total_reward: Array
    total_info: Array  # (name, lane)
    visits: Array  # on a bandit: each action's count, mean reward, and sum of squared deviations
    means: Array
    squares: Array

    # The step under way. A `narrow` array has the type that is recorded.
    action: Array
    narrow_action: Array
    applied_action: Array
    probability: Array
    reward: Array
    terminated: Array
    truncated: Array
    info: Array
    info_fields: tuple[Array, ...]  # the rows of `info`
    next_observation: Array
    narrow_observation: Array
    next_allowed: Array
    reported: tuple[Array, ...]  # the fields of memory and notes that go into the log of episodes

    # The band of steps being recorded, a row for each step.
    observation_band: Array
    allowed_band: Array
    action_band: Array
    probability_band: Array
    reward_band: Array
    terminated_band: Array
    truncated_band: Array
    info_band: Array  # (name, step, lane)

    # The log of finished episodes.
    logged_lane: Array
    logged_start: Array
    logged_length: Array
    logged_reward: Array
    logged_terminated: Array
    logged_observation: Array
    logged_allowed: Array
    logged_reports: tuple[Array, ...]

    def advance(self, step: int, stop: int, row: int) -> int:
        """Play from `step`, recording from `row` on. Returns the step reached: `stop`, unless it must return early."""
        while True:
            if self.counts[ENDED]:
                self.reset(step)
                self.accept_observations()
                self.counts[ENDED] = 0
            self.turn()
            log_is_full = self.counts[LOGGED] + self.lanes > len(self.logged_lane)
            if step >= stop or self.counts[PLAYING] == 0 or log_is_full or self.halt[0]:
                return step
            if self.recording:
                self.record_view(row)
            self.act(step)
            self.accept_actions(step)
            self.move(step)
            any_ended = self.accept_outcomes(step)
            self.accept_observations()
            if self.recording:
                self.record_step(row)
            self.learn(step)
            if any_ended:
                self.end_episodes(step)
            step, row = step + 1, row + 1

    # The stages that call plugins.

    def reset(self, step: int) -> None:
        self.cursor[CULPRIT], self.cursor[STEP] = RESET, step
        for index in range(self.counts[ENDED]):
            lane = self.cursor[LANE] = self.ended[index]
            rng = Rng(self.keys[lane], self.episodes[lane], RESET)
            if self.episodes[lane] == 0:
                store(self.states, lane, self.environment.reset(rng), "environment")
            else:
                store(self.states, lane, self.environment.restart(load(self.states, lane), rng), "environment")
            self.terminated[lane] = self.truncated[lane] = False
            self.observe(lane)
            if self.restricted:
                self.ask_allowed(lane)

    def act(self, step: int) -> None:
        self.cursor[CULPRIT], self.cursor[STEP] = POLICY, step
        for lane in range(self.lanes):
            self.cursor[LANE] = lane
            if self.playing[lane]:
                observation, allowed = load(self.observation, lane), load(self.allowed, lane * self.restricted)
                rng = Rng(self.keys[lane], step, POLICY)
                memory = load(self.memories, lane)
                action, probability = self.actor.act(memory, observation, allowed, rng)
                keep(self.memories, lane, memory, "policy")
                store(self.action, lane, action, "action")
                self.probability[lane] = probability

    def move(self, step: int) -> None:
        self.cursor[CULPRIT] = ENVIRONMENT
        for lane in range(self.lanes):
            self.cursor[LANE] = lane
            if self.playing[lane]:
                rng = Rng(self.keys[lane], step, ENVIRONMENT)
                outcome = self.environment.step(load(self.states, lane), load(self.applied_action, lane), rng)
                store(self.states, lane, outcome.state, "environment")
                store(self.info_fields, lane, outcome.info, "info")
                store(self.reward, lane, outcome.reward, "reward")
                self.terminated[lane], self.truncated[lane] = bool(outcome.terminated), bool(outcome.truncated)
        for lane in range(self.occupied):  # ended runs too: skipping them would turn vector stores into scattered ones
            self.cursor[LANE] = lane
            self.observe(lane)
        if self.restricted:
            for lane in range(self.lanes):
                if self.playing[lane]:
                    self.ask_allowed(lane)

    def observe(self, lane: int) -> None:
        state = load(self.states, lane)
        store(self.next_observation, lane, self.environment.observe(state), "observation")
        keep(self.states, lane, state, "environment")

    def ask_allowed(self, lane: int) -> None:
        self.cursor[LANE] = lane
        state = load(self.states, lane)
        allowed = load(self.next_allowed, lane)
        for entry in range(len(allowed)):
            allowed[entry] = bool(self.environment.allowed(state, entry))
        keep(self.states, lane, state, "environment")
        if not self.terminated[lane] and not self.mask.leaves_a_choice(allowed):
            raise Violation("it allows no action, but the episode has not terminated", "next_allowed")

    def learn(self, step: int) -> None:
        self.cursor[CULPRIT] = AGENT
        for lane in range(self.lanes):
            self.cursor[LANE] = lane
            if self.playing[lane]:
                taken = Step(
                    load(self.observation, lane),
                    load(self.allowed, lane * self.restricted),
                    load(self.action, lane),
                    load(self.probability, lane),
                    load(self.reward, lane),
                    load(self.terminated, lane) != 0,
                    load(self.truncated, lane) != 0,
                    load(self.next_observation, lane),
                    load(self.next_allowed, lane * self.restricted),
                )
                rng = Rng(self.keys[lane], step, AGENT)
                notes, memory = self.agent.learn(load(self.notes, lane), load(self.memories, lane), taken, rng)
                store(self.notes, lane, notes, "agent")
                store(self.memories, lane, memory, "policy")

    # The engine's own stages. A check looks for the first bad lane without leaving its loop, which keeps it in vectors.

    def accept_observations(self) -> None:
        """Check them, and round them to what is recorded."""
        wide, narrow = flat(self.next_observation), flat(self.narrow_observation)
        limits = self.observation_limits
        low, high = limits.low[0], limits.high[0]
        unusual = len(limits.low) > 1
        for index in range(len(wide)):
            unusual |= not (low <= wide[index]) & (wide[index] <= high)
        if unusual:
            for lane in range(self.lanes):
                self.accept_observation(lane)
            return
        for index in range(len(wide)):
            narrow[index] = wide[index]
            wide[index] = narrow[index]

    def accept_observation(self, lane: int) -> None:
        """An episode's last one may lie outside a Discrete space. It is recorded so, and learned from as if inside."""
        wide, narrow, limits = flat(self.next_observation), flat(self.narrow_observation), self.observation_limits
        self.cursor[LANE] = lane
        last = self.terminated[lane] != 0 or self.truncated[lane] != 0
        size = len(wide) // self.lanes
        for element in range(size):
            index = lane * size + element
            rule = element % len(limits.low)
            if not limits.holds(rule, wide[index], last):
                raise Violation(
                    "its observation is outside its space, or cannot be recorded exactly", "next_observation"
                )
            narrow[index] = wide[index]
            if limits.single[rule]:
                narrow[index] = single(wide[index])
            wide[index] = narrow[index]
            if limits.whole[rule]:
                wide[index] = min(max(wide[index], limits.low[rule]), limits.high[rule])

    def accept_actions(self, step: int) -> None:
        """Check them, round them to what is recorded, and clip or wrap them for the environment."""
        if step == self.forced_step:
            for lane in range(self.lanes):
                store(self.action, lane, load(self.forced_action, 0))
                self.probability[lane] = 1.0
        wide, narrow, applied = flat(self.action), flat(self.narrow_action), flat(self.applied_action)
        bad = self.lanes
        if self.choices:
            for lane in range(self.lanes):
                bad = min(bad, lane if (wide[lane] < 0) | (wide[lane] >= self.choices) else self.lanes)
            if bad < self.lanes:
                self.cursor[LANE] = bad
                raise Violation("its action is outside the space", "action")
            for lane in range(self.lanes):
                narrow[lane] = applied[lane] = wide[lane]
            for lane in range(self.lanes * self.restricted):
                if self.playing[lane] and not self.allowed[lane, int(wide[lane])]:
                    self.cursor[LANE] = lane
                    raise Violation("its action is not allowed in this state", "action")
            return
        size, limits = len(self.action_low), self.action_limits
        for lane in range(self.lanes):
            self.cursor[LANE] = lane
            for element in range(size * int(self.playing[lane])):
                index, low, high = lane * size + element, self.action_low[element], self.action_high[element]
                rule = element % len(limits.low)
                if limits.whole[rule] and not (low <= wide[index] <= high and limits.holds(rule, wide[index], False)):
                    raise Violation("its action is outside the space", "action")
                narrow[index] = wide[index]
                if limits.single[rule]:
                    narrow[index] = single(wide[index])
                if not math.isfinite(narrow[index]):
                    raise Violation("its action is not finite", "action")
                applied[index] = wide[index] = narrow[index]
                if not limits.whole[rule]:
                    applied[index] = confine(wide[index], low, high, self.action_circular[element])
            allowed = load(self.allowed, lane * self.restricted)
            if self.playing[lane] and not self.mask.permits(allowed, wide[lane * size : (lane + 1) * size]):
                raise Violation("its action is not allowed in this state", "action")

    def accept_outcomes(self, step: int) -> bool:
        """Check the rewards, add up the totals and apply the time limit. Returns whether an episode ended."""
        bad, ended = False, 0
        for lane in range(self.lanes):
            bad |= not abs(self.reward[lane]) < math.inf
            self.episode_reward[lane] += self.reward[lane]
            self.total_reward[lane] += self.reward[lane]
            self.truncated[lane] |= self.playing[lane] & (step + 1 - self.started[lane] >= self.time_limit)
            ended |= self.terminated[lane] | self.truncated[lane]
        if bad:
            for lane in range(self.lanes):
                if not abs(self.reward[lane]) < math.inf:
                    self.cursor[LANE] = lane
                    raise Violation("its reward is not finite", "reward")
        totals, info = flat(self.total_info), flat(self.info)
        for index in range(len(info)):
            totals[index] += info[index]
        if self.visits.shape[1]:
            for lane in range(self.lanes):  # Welford's update
                action, reward = int(flat(self.action)[lane]), self.reward[lane]
                self.visits[lane, action] += 1
                surprise = reward - self.means[lane, action]
                self.means[lane, action] += surprise / self.visits[lane, action]
                self.squares[lane, action] += surprise * (reward - self.means[lane, action])
        return ended != 0

    def end_episodes(self, step: int) -> None:
        """Log the episodes that ended, and list their lanes for `reset`."""
        count = 0
        for lane in range(self.lanes):
            self.ended[count] = lane
            count += int(self.terminated[lane] | self.truncated[lane])
        for index in range(count):
            lane, entry = self.ended[index], self.counts[LOGGED] + index
            self.logged_lane[entry], self.logged_start[entry] = lane, self.started[lane]
            self.logged_length[entry] = step + 1 - self.started[lane]
            self.logged_reward[entry], self.logged_terminated[entry] = self.episode_reward[lane], self.terminated[lane]
            store(self.logged_observation, entry, load(self.narrow_observation, lane))
            store(self.logged_reports, entry, load(self.reported, lane))
            if self.restricted:
                store(self.logged_allowed, entry, load(self.next_allowed, lane))
            self.started[lane], self.episode_reward[lane] = step + 1, 0.0
            self.episodes[lane] += 1
            if self.episodes[lane] == self.episode_budget:  # from now on the lane adds nothing to any total
                self.playing[lane] = self.truncated[lane] = False
                self.reward[lane] = 0.0
                for name in range(len(self.info)):
                    self.info[name, lane] = 0.0
                self.counts[PLAYING] -= 1
        self.counts[ENDED] = count
        self.counts[LOGGED] += count

    def turn(self) -> None:
        """The next observation becomes the present one."""
        now, then = flat(self.observation), flat(self.next_observation)
        for index in range(len(now)):
            now[index] = then[index]
        allowed, next_allowed = flat(self.allowed), flat(self.next_allowed)
        for index in range(len(allowed) * self.restricted):
            allowed[index] = next_allowed[index]

    def record_view(self, row: int) -> None:
        store(self.observation_band, row, self.narrow_observation)
        if self.restricted:
            store(self.allowed_band, row, self.allowed)

    def record_step(self, row: int) -> None:
        store(self.action_band, row, self.narrow_action)
        for lane in range(self.lanes):
            self.probability_band[row, lane], self.reward_band[row, lane] = self.probability[lane], self.reward[lane]
        for lane in range(self.lanes):
            self.terminated_band[row, lane], self.truncated_band[row, lane] = (
                self.terminated[lane],
                self.truncated[lane],
            )
        for name in range(len(self.info)):
            for lane in range(self.lanes):
                self.info_band[name, row, lane] = self.info[name, lane]
