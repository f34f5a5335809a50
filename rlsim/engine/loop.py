"""The loop. It plays a few runs side by side; `buffers` says how they are laid out.

Each stage of a tick passes over all lanes, so that it can use vector instructions, and stages meet only in arrays.
So this one text runs compiled, interpreted, or compiled but for the stages whose plugin needs the interpreter.
"""

from typing import Any

import attrs

from rlsim.contract.agent import Step
from rlsim.contract.environment import Environment
from rlsim.contract.rng import AGENT, ENVIRONMENT, POLICY, RESET, Rng
from rlsim.contract.rows import flat, keep, load, store
from rlsim.contract.settings import static
from rlsim.contract.spaces import Array
from rlsim.engine.buffers import (
    ENDED,
    FINISHED,
    LANE,
    MARKS,
    MARKS_HELD,
    PLAYING,
    SPANS,
    STREAM,
    TICK,
    Block,
    Episodes,
    Lanes,
    Runs,
    Totals,
)
from rlsim.engine.validation import (
    ActionBounds,
    ContractError,
    Limits,
    round_observations,
    validate_action,
    validate_discrete_actions,
    validate_observation,
    validate_rewards,
)

UNCHECKED = True  # tells the compiler that every index here is in range

# Each stage that calls plugins, and whose code it runs. The first is blamed if it does not compile.
STAGES = {
    "reset_environments": ["environment"],
    "step_environments": ["environment"],
    "act": ["policy"],
    "learn": ["agent", "policy"],
}


def load_step(steps: Any, row: int, restricted: bool) -> Step:
    """One row of what `allocate_steps` gives."""
    mask_row = row if restricted else 0
    return Step(
        load(steps.observation, row),
        steps.allowed[mask_row],
        load(steps.action, row),
        load(steps.probability, row),
        load(steps.reward, row),
        load(steps.terminated, row) != 0,
        load(steps.truncated, row) != 0,
        load(steps.next_observation, row),
        steps.next_allowed[mask_row],
    )


def learn_from(step: Step, agent: Any, notes: Any, memories: Any, run: int, lane: int, rng: Rng) -> None:
    """Let the agent change a run's memory and notes. Some fields of those may have a row for each lane."""
    new_notes, new_memory = agent.learn(load(notes, lane, run), load(memories, run), step, rng)
    store(notes, lane, new_notes, "agent", run)
    store(memories, run, new_memory, "policy")


def _copy_rows(goal: Array, first_row: int, rows: Array) -> None:
    values = flat(rows)
    start = first_row * (rows.shape[1] if rows.ndim > 1 else 1)
    for index, value in enumerate(values):
        flat(goal)[start + index] = value


@attrs.frozen(kw_only=True, eq=False)
class BatchLoop:
    environment: Environment
    actor: Any  # from `actor_of`
    agent: Any  # from `learner`

    copies: int = static()  # of the environment, in each run
    restricted: bool = static()
    shares_state: bool = static()
    action_count: int  # of Discrete actions
    observation_limits: Limits
    action_bounds: ActionBounds
    time_limit: int
    episode_budget: int
    forced_step: int
    forced_action: Array  # one row
    marks: Array  # the ticks at which totals are recorded, and then one that is never reached
    last_tick: int  # an episode that ends as this one is reached is not reset

    states: Any  # a row for each lane; on a bandit that shows nothing, its copies share one
    memories: Any  # a row for each run
    notes: Any
    reported: tuple[Array, ...]  # the fields of memories and notes that are recorded with an episode
    runs: Runs
    lanes: Lanes
    steps: Any  # those under way: a `Step` with a row for each lane
    block: Block
    episodes: Episodes
    totals: Totals
    cursor: Array
    counts: Array
    halt: Array  # another thread sets it, to stop the loop at the next tick

    def advance(self, tick: int, stop: int, row: int) -> int:
        """Play up to the tick `stop`, recording from a row of the block on. Returns the tick reached."""
        lanes = len(self.lanes.key)
        recording = len(self.block.reward) > 0
        while True:
            if self.counts[ENDED] and tick < self.last_tick:
                self.reset_environments(tick)
                self.validate_first_observations()
                self.counts[ENDED] = 0
            self.advance_observations()
            table_is_full = self.counts[FINISHED] + lanes > len(self.episodes.run)
            if tick >= stop or self.counts[PLAYING] == 0 or table_is_full or self.halt[0]:
                return tick
            if not self.counts[SPANS]:
                self.find_spans()
            if recording:
                self.record_observations(row)
            self.act(tick)
            self.validate_actions(tick)
            self.step_environments(tick)
            self.add_to_totals()
            any_ended = self.apply_time_limit(tick)
            self.validate_observations()
            if recording:
                self.record_outcomes(row)
            self.learn(tick)
            if any_ended:
                self.end_episodes(tick)
            tick += 1
            row += lanes
            if tick == self.marks[self.counts[MARKS]]:
                self.record_totals()

    # The stages that call plugins.

    def reset_environments(self, tick: int) -> None:
        self.cursor[STREAM] = RESET
        self.cursor[TICK] = tick
        for index in range(self.counts[ENDED]):
            lane = self.cursor[LANE] = self.lanes.ended[index]
            episode = self.lanes.episodes[lane]
            rng = Rng(self.lanes.key[lane], self.in_run(lane, episode), RESET)
            if episode == 0:
                if self.state_row(lane) == lane:
                    store(self.states, lane, self.environment.reset(rng), "environment")
            else:
                store(self.states, lane, self.environment.restart(load(self.states, lane), rng), "environment")
            self.steps.terminated[lane] = self.steps.truncated[lane] = False
            self.observe(lane)
            if self.restricted:
                self.ask_allowed(lane)

    def act(self, tick: int) -> None:
        self.cursor[STREAM] = POLICY
        self.cursor[TICK] = tick
        steps = self.steps
        runs = len(self.runs.playing)
        for span in range(self.counts[SPANS]):
            for run in self.playing_runs(span):
                self.cursor[LANE] = run
                memory = load(self.memories, run)
                seen = self.actor.look(memory, steps.observation, run, runs)
                for copy in range(self.copies):
                    lane = self.cursor[LANE] = copy * runs + run
                    observation = load(steps.observation, lane)
                    allowed = steps.allowed[lane if self.restricted else 0]
                    rng = Rng(self.lanes.key[lane], self.in_run(lane, tick), POLICY)
                    action, probability = self.actor.act(memory, seen, copy, observation, allowed, rng)
                    store(steps.action, lane, action, "action")
                    steps.probability[lane] = probability
                keep(self.memories, run, memory, "policy")

    def step_environments(self, tick: int) -> None:
        self.cursor[STREAM] = ENVIRONMENT
        lanes = self.lanes
        steps = self.steps
        for span in range(self.counts[SPANS]):
            for lane in self.playing_lanes(span):
                self.cursor[LANE] = lane
                row = self.state_row(lane)
                rng = Rng(lanes.key[lane], self.in_run(lane, tick), ENVIRONMENT)
                outcome = self.environment.step(load(self.states, row), load(lanes.applied_action, lane), rng)
                store(self.states, row, outcome.state, "environment")
                store(lanes.info, lane, outcome.info, "info")
                store(steps.reward, lane, outcome.reward, "reward")
                steps.terminated[lane] = bool(outcome.terminated)
                steps.truncated[lane] = bool(outcome.truncated)
        for lane in range(len(lanes.key)):  # ended runs too: skipping them would turn vector stores into scattered ones
            self.cursor[LANE] = lane
            self.observe(lane)
        if self.restricted:
            self.ask_all_allowed()

    def learn(self, tick: int) -> None:
        self.cursor[STREAM] = AGENT
        runs = len(self.runs.playing)
        for span in range(self.counts[SPANS]):
            for run in self.playing_runs(span):
                for copy in range(self.copies):
                    lane = self.cursor[LANE] = copy * runs + run
                    step = load_step(self.steps, lane, self.restricted)
                    rng = Rng(self.lanes.key[lane], self.in_run(lane, tick), AGENT)
                    learn_from(step, self.agent, self.notes, self.memories, run, lane, rng)

    def in_run(self, lane: int, number: int) -> int:
        """The number that a lane's tick or episode has in its run."""
        return int(number * self.copies + self.lanes.copy[lane]) if self.copies > 1 else number

    def run_of(self, lane: int) -> int:
        return int(lane - self.lanes.copy[lane] * len(self.runs.playing)) if self.copies > 1 else int(lane)

    def state_row(self, lane: int) -> int:
        return self.run_of(lane) if self.shares_state else int(lane)

    def observe(self, lane: int) -> None:
        state = load(self.states, self.state_row(lane))
        store(self.steps.next_observation, lane, self.environment.observe(state), "observation")
        keep(self.states, self.state_row(lane), state, "environment")

    def ask_all_allowed(self) -> None:
        for lane in range(len(self.lanes.key)):
            if self.lanes.playing[lane]:
                self.ask_allowed(lane)

    def ask_allowed(self, lane: int) -> None:
        self.cursor[LANE] = lane
        state = load(self.states, self.state_row(lane))
        allowed = self.steps.next_allowed[lane]
        for entry in range(len(allowed)):
            allowed[entry] = bool(self.environment.allowed(state, entry))
        keep(self.states, self.state_row(lane), state, "environment")

    # The engine's own stages.

    def validate_observations(self) -> None:
        lanes = self.lanes
        if not round_observations(self.observation_limits, self.steps.next_observation, lanes.recorded_observation):
            for lane in range(len(lanes.key)):
                self.validate_observation(lane)
        if self.restricted:
            for lane in range(len(lanes.key)):
                if lanes.playing[lane]:
                    self.validate_mask(lane)

    def validate_first_observations(self) -> None:
        lanes = self.lanes
        for lane in lanes.ended[: self.counts[ENDED]]:
            observation = self.steps.next_observation[lane : lane + 1]
            if not round_observations(
                self.observation_limits, observation, lanes.recorded_observation[lane : lane + 1]
            ):
                self.validate_observation(lane)
            if self.restricted:
                self.validate_mask(lane)

    def validate_mask(self, lane: int) -> None:
        self.cursor[LANE] = lane
        allowed = self.steps.next_allowed[lane]
        if not self.steps.terminated[lane] and not self.action_bounds.mask.leaves_a_choice(allowed):
            raise ContractError("it allows no action, but the episode has not terminated", allowed)

    def validate_observation(self, lane: int) -> None:
        self.cursor[LANE] = lane
        validate_observation(self.observation_limits, self.steps, flat(self.lanes.recorded_observation), lane)

    def validate_actions(self, tick: int) -> None:
        lanes = self.lanes
        steps = self.steps
        if tick == self.forced_step // self.copies:
            for lane in range(len(lanes.key)):
                if lanes.copy[lane] == self.forced_step % self.copies:
                    store(steps.action, lane, load(self.forced_action, 0))
                    steps.probability[lane] = 1.0
        if steps.action.ndim == 1:
            validate_discrete_actions(self.action_count, self.restricted, steps, lanes, self.cursor)
            return
        for lane in range(len(lanes.key)):
            self.cursor[LANE] = lane
            if lanes.playing[lane]:
                allowed = steps.allowed[lane if self.restricted else 0]
                recorded, applied = lanes.recorded_action[lane], lanes.applied_action[lane]
                validate_action(self.action_bounds, steps.action[lane], allowed, recorded, applied)

    def add_to_totals(self) -> None:
        validate_rewards(self.steps.reward, self.cursor)
        runs = self.runs
        for copy in range(self.copies):
            for run in range(len(runs.playing)):
                lane = copy * len(runs.playing) + run
                reward = self.steps.reward[lane]
                self.lanes.episode_reward[lane] += reward
                runs.total_reward[run] += reward
                for name in range(runs.total_info.shape[1]):
                    runs.total_info[run, name] += self.lanes.info[lane, name]
                if runs.visits.shape[1]:  # Welford's update
                    action = int(flat(self.steps.action)[lane])
                    runs.visits[run, action] += 1
                    error = reward - runs.means[run, action]
                    runs.means[run, action] += error / runs.visits[run, action]
                    runs.squares[run, action] += error * (reward - runs.means[run, action])

    def apply_time_limit(self, tick: int) -> bool:
        """Returns whether an episode has ended, in that way or another."""
        steps = self.steps
        ended = 0
        for lane in range(len(steps.reward)):
            steps.truncated[lane] |= self.lanes.playing[lane] & (tick + 1 - self.lanes.started[lane] >= self.time_limit)
            ended |= steps.terminated[lane] | steps.truncated[lane]
        return ended != 0

    def end_episodes(self, tick: int) -> None:
        """Put those that have ended in the table, and list their lanes for a reset."""
        lanes = self.lanes
        count = 0
        for lane in range(len(lanes.key)):  # with no branch, as endings are unpredictable
            lanes.ended[count] = lane
            count += int(self.steps.terminated[lane] | self.steps.truncated[lane])
        for index in range(count):
            lane = lanes.ended[index]
            run = self.run_of(lane)
            self.record_episode(self.counts[FINISHED] + index, lane, run, tick)
            lanes.started[lane] = tick + 1
            lanes.episode_reward[lane] = 0.0
            lanes.episodes[lane] += 1
            self.runs.episodes[run] += 1
            if self.runs.episodes[run] == self.episode_budget:
                self.end_run(run)
        self.counts[ENDED] = count
        self.counts[FINISHED] += count

    def end_run(self, run: int) -> None:
        """From now on its lanes add nothing to any total."""
        self.runs.playing[run] = False
        self.counts[PLAYING] -= 1
        self.counts[SPANS] = 0
        for lane in range(run, len(self.lanes.key), len(self.runs.playing)):
            self.lanes.playing[lane] = False
            self.lanes.info[lane] = 0.0
            self.steps.reward[lane] = 0.0

    def find_spans(self) -> None:
        """Stages pass over these, rather than test each lane, as few processors store a vector under a mask quickly."""
        playing = self.lanes.playing
        spans = self.lanes.spans
        for lane in range(len(playing)):
            if playing[lane]:
                if lane == 0 or not playing[lane - 1]:
                    spans[self.counts[SPANS], 0] = lane
                    self.counts[SPANS] += 1
                spans[self.counts[SPANS] - 1, 1] = lane + 1

    def playing_lanes(self, span: int) -> range:
        return range(self.lanes.spans[span, 0], self.lanes.spans[span, 1])

    def playing_runs(self, span: int) -> range:
        return range(self.lanes.spans[span, 0], min(self.lanes.spans[span, 1], len(self.runs.playing)))

    def advance_observations(self) -> None:
        """The next observation becomes the present one."""
        _copy_rows(self.steps.observation, 0, self.steps.next_observation)
        if self.restricted:
            _copy_rows(self.steps.allowed, 0, self.steps.next_allowed)

    def record_observations(self, row: int) -> None:
        _copy_rows(self.block.observation, row, self.lanes.recorded_observation)
        if self.restricted:
            _copy_rows(self.block.allowed, row, self.steps.allowed)

    def record_outcomes(self, row: int) -> None:
        block = self.block
        _copy_rows(block.action, row, self.lanes.recorded_action)
        for lane in range(len(self.lanes.key)):
            block.probability[row + lane] = self.steps.probability[lane]
            block.reward[row + lane] = self.steps.reward[lane]
            block.terminated[row + lane] = self.steps.terminated[lane]
            block.truncated[row + lane] = self.steps.truncated[lane]
        for name, column in enumerate(block.info):
            for lane in range(len(self.lanes.key)):
                column[row + lane] = self.lanes.info[lane, name]

    def record_totals(self) -> None:
        row = self.counts[MARKS] % MARKS_HELD * len(self.runs.playing)
        _copy_rows(self.totals.reward, row, self.runs.total_reward)
        _copy_rows(self.totals.info, row, self.runs.total_info)
        self.counts[MARKS] += 1

    def record_episode(self, row: int, lane: int, run: int, tick: int) -> None:
        episodes = self.episodes
        lanes = self.lanes
        episodes.run[row] = run
        episodes.start[row] = self.in_run(lane, lanes.started[lane])
        episodes.length[row] = tick + 1 - lanes.started[lane]
        episodes.total_reward[row] = lanes.episode_reward[lane]
        episodes.terminated[row] = self.steps.terminated[lane]
        store(episodes.final_observation, row, load(lanes.recorded_observation, lane))
        store(episodes.learning, row, load(self.reported, lane, run))
        if self.restricted:
            store(episodes.final_allowed, row, self.steps.next_allowed[lane])
