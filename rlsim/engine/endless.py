"""Under a budget of episodes and no time limit, one that never ends would run for ever."""

from rlsim.contract.errors import RunError
from rlsim.engine.simulation import Simulation

# The steps that one episode may take: over all runs, which is a few seconds' work, and in any one run.
_PATIENCE_COMPILED = 20_000_000
_PATIENCE_INTERPRETED = 1_000_000
_LEAST_PATIENCE = 100_000


class EndlessEpisode(RunError):
    """A budget of episodes may never be spent."""


def endless_episode(simulation: Simulation) -> EndlessEpisode | None:
    patience = _PATIENCE_COMPILED if simulation.native else _PATIENCE_INTERPRETED
    longest = max(_LEAST_PATIENCE, patience // len(simulation.runs))
    if not simulation.plan.episode_budget or simulation.plugins.problem.time_limit or simulation.step <= longest:
        return None
    for shard in simulation.shards:
        lanes = shard.loop.lanes
        ages = shard.by_copy((simulation.step // shard.loop.copies - lanes.started) * lanes.playing).min(axis=0)
        if ages.max() > longest:
            return EndlessEpisode(
                f"An episode of run {shard.runs[ages.argmax()]} has not ended after {ages.max():,} steps, and "
                f"{simulation.plugins.refs['environment'].name} has no time limit. A policy that does not explore may "
                "never arrive. Give the environment a time limit, or give `steps=` in place of `episodes=`."
            )
    return None
