"""Checks a request and resolves all that it leaves open, without running anything."""

import secrets
from pathlib import Path

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.problem import Problem
from rlsim.contract.spaces import Array, Discrete, Space, element_names, is_alike
from rlsim.loading.discovery import gather
from rlsim.loading.plugin_set import assemble, choose, classes_of
from rlsim.loading.settings import former_values, route
from rlsim.runs.experiment import Experiment, plugin_records
from rlsim.runs.memories import At, saved_memory, settings_at
from rlsim.runs.recording import Recording
from rlsim.runs.request import Request
from rlsim.storage.header import Budget, Header, libraries


def draw_seed() -> int:
    return secrets.randbelow(2**31)


def checked_budget(steps: int | None, episodes: int | None, header: Header) -> Budget:
    if steps and episodes:
        raise InputError("Give steps or episodes, not both.")
    if episodes and header.problem.endless:
        name = header.environment.name if header.environment else "This environment"
        raise InputError(f"{name} has no episodes: it never ends. Give `steps=` instead.")
    return Budget(steps and header.ceiling(steps), episodes)


def _names(space: Space) -> list[str]:
    return (
        [space.label(at).lower() for at in range(space.count)] if isinstance(space, Discrete) else element_names(space)
    )


def require_same_spaces(problem: Problem, source: Recording) -> None:
    by_name = problem.from_table and source.problem.from_table
    like = " To give a log the columns, categories and actions of a recording, import it with `like=`." * by_name
    for name in ("observations", "actions"):
        ours, theirs = getattr(problem, name), getattr(source.problem, name)
        if not is_alike(ours, theirs) or (by_name and _names(ours) != _names(theirs)):
            raise InputError(
                f"{source.path} has other {name} than this environment, so its policy's memory is no use.{like}"
            )


def for_runs(memory: dict[str, Array], runs: range) -> dict[str, Array]:
    """Run r has row r, modulo the rows."""
    return {name: rows[np.array(runs) % len(rows)] for name, rows in memory.items()}


def _experiment(request: Request) -> Experiment:
    refs = choose(request.environment, request.policy, request.agent, request.settings, gather(request.plugins))
    plugins = assemble(refs, route(request.settings, classes_of(refs)), envs=request.envs)
    header = Header(
        problem=plugins.problem,
        runs=request.runs,
        envs=request.envs,
        seed=draw_seed() if request.seed is None else request.seed,
        keep=request.keep,
        snapshot_every=request.snapshot_every,
        interpret=request.interpret,
        libraries=libraries(),
        data_rows=max(map(len, plugins.data.values()), default=0),
        **plugin_records(plugins),
    )
    if request.evaluate_every:
        if plugins.problem.endless:
            raise InputError(
                f"{refs['environment'].name} has no episodes to test with, so leave out `evaluate_every=`."
            )
        episodes = request.evaluate_episodes or header.evaluate_episodes
        header = attrs.evolve(header, evaluate_every=header.ceiling(request.evaluate_every), evaluate_episodes=episodes)
    if request.steps or request.episodes:
        budget = checked_budget(request.steps, request.episodes, header)
    elif plugins.problem.episodes:
        budget = checked_budget(None, plugins.problem.episodes, header)
    else:
        budget = checked_budget(plugins.problem.steps, None, header)
    return Experiment(attrs.evolve(header, budget=budget), refs, True, {0: plugins})


def _with_inherited_settings(request: Request, source: Recording, at: At) -> Request:
    """A memory only means something under the settings that it was learned with, so those are the defaults."""
    refs = _experiment(request).refs
    ours = refs["policy"]
    theirs = source.header.policy
    if theirs is None or theirs.name != ours.name or ours.base is not None:
        return request
    recorded = former_values(ours.cls, "policy") | settings_at(source, at)
    kept = {key: value for key, value in recorded.items() if key.startswith("policy.") and key != "policy.greedy"}
    return attrs.evolve(request, settings=kept | route(request.settings, classes_of(refs)))


def plan(request: Request) -> tuple[Experiment, dict[str, Array] | None]:
    """The experiment, and the policy's memory that its runs inherit, if any."""
    if request.start_from is None:
        return _experiment(request), None
    source = Recording(request.start_from, request.plugins)
    step: At = source.steps if request.at is None else request.at
    experiment = _experiment(_with_inherited_settings(request, source, step))
    memory = saved_memory(source, step, range(min(source.runs, request.runs)))
    require_same_spaces(experiment.header.problem, source)
    if not memory:
        raise InputError(f"{source.path} holds no memory of its policy to start from.")
    origin = {"file": source.path.name, "step": step}
    return experiment.with_header(origin=origin, learned_from=source.header.learned_from), for_runs(
        memory, range(request.runs)
    )


def inputs_of(request: Request, experiment: Experiment) -> list[Path]:
    return [*map(Path, filter(None, [request.toml_file, request.start_from])), *experiment.named_files()]
