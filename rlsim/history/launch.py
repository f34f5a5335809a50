"""Starts a new experiment."""

import secrets
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.problem import Problem
from rlsim.contract.spaces import Array
from rlsim.engine.experiment import Experiment, libraries, stamps
from rlsim.engine.faults import Fault
from rlsim.engine.recorder import OnCommit, Recorder, plugin_columns
from rlsim.engine.simulation import Simulation
from rlsim.engine.sizing import team_width
from rlsim.experiment.cast import Cast, assemble, choose
from rlsim.experiment.discovery import gather
from rlsim.experiment.request import Request
from rlsim.experiment.settings import former_values, route
from rlsim.history.history import History, history_of
from rlsim.history.rebuild import read_snapshot, replay_from, snapshot_before
from rlsim.history.write import record, require_disk
from rlsim.recording import checkpoint
from rlsim.recording.claim import Claim, claim
from rlsim.recording.create import create
from rlsim.recording.format import band_height
from rlsim.recording.header import Budget, Header
from rlsim.recording.room import NoRoom
from rlsim.recording.writer import Writer


def draw_seed() -> int:
    return secrets.randbelow(2**31)


def checked_budget(steps: int | None, episodes: int | None, header: Header) -> Budget:
    if steps and episodes:
        raise InputError("Give steps or episodes, not both.")
    if episodes and header.problem.endless:
        name = header.environment.name if header.environment else "This environment"
        raise InputError(f"{name} has no episodes: it never ends. Give --steps instead.")
    return Budget(steps, episodes)


def plan(request: Request) -> Experiment:
    """Check a request and resolve all that it leaves open, without running anything."""
    found = choose(request.environment, request.policy, request.agent, request.settings, gather(request.plugins))
    cast = assemble(found, route(request.settings, {role: one.cls for role, one in found.items()}))
    header = Header(
        problem=cast.problem,
        runs=request.runs,
        seed=draw_seed() if request.seed is None else request.seed,
        keep=request.keep,
        snapshot_every=request.snapshot_every,
        interpret=request.interpret,
        libraries=libraries(),
        **stamps(cast),
    )
    suggested = (None, cast.problem.episodes) if cast.problem.episodes else (cast.problem.steps, None)
    steps, episodes = (request.steps, request.episodes) if request.steps or request.episodes else suggested
    return Experiment(attrs.evolve(header, budget=checked_budget(steps, episodes, header)), found, True, {0: cast})


def policy_memory(source: History, step: int | None, runs: range | None = None) -> dict[str, Array]:
    """The datasets of `snapshots/policy` as they would be before a step; by default, after the last."""
    step, runs = source.steps if step is None else step, runs or range(source.runs)
    if step > source.steps:
        raise InputError(f"There is no step {step}: {source.path} has {source.steps:,} steps.")
    index, taken = snapshot_before(source, step)
    if taken == step:
        return read_snapshot(source, index, runs, "snapshots/policy")
    with replay_from(source, source.experiment, step, runs) as replay:
        return {
            path: rows for path, rows in replay.simulation.snapshot().items() if path.startswith("snapshots/policy/")
        }


def require_same_spaces(problem: Problem, source: History) -> None:
    for name in ("observations", "actions"):
        ours, theirs = getattr(problem, name), getattr(source.problem, name)
        if (type(ours), ours.size, getattr(ours, "count", 0)) != (
            type(theirs),
            theirs.size,
            getattr(theirs, "count", 0),
        ):
            raise InputError(f"{source.path} has other {name} than this environment, so its policy's memory is no use.")


def _inherit(request: Request, cast: Cast, source: History) -> dict[str, Array]:
    memory = policy_memory(source, request.at, range(min(source.runs, request.runs)))
    require_same_spaces(cast.problem, source)
    if not memory:
        raise InputError(f"{source.path} holds no memory of its policy to start from.")
    return {path: rows[np.arange(request.runs) % len(rows)] for path, rows in memory.items()}


def _with_inherited_settings(request: Request, source: History) -> Request:
    """A memory only means something under the settings that it was learned with, so those are the defaults."""
    experiment = plan(request)
    ours, theirs = experiment.found["policy"], source.header.policy
    if theirs is None or theirs.name != ours.name or ours.base is not None:
        return request
    given = route(request.settings, {role: one.cls for role, one in experiment.found.items()})
    step = source.steps if request.at is None else request.at
    recorded = former_values(ours.cls, "policy") | source.header.settings(step)
    kept = {key: value for key, value in recorded.items() if key.startswith("policy.") and key != "policy.greedy"}
    return attrs.evolve(request, settings=kept | given)


def prepare(request: Request) -> tuple[Experiment, dict[str, Array] | None]:
    """`plan`, together with the policy's memory that the runs inherit, if any."""
    if request.start_from is None:
        return plan(request), None
    source = history_of(request.start_from, request.plugins)
    experiment = plan(_with_inherited_settings(request, source))
    memory = _inherit(request, experiment.cast(-1), source)
    origin = {"file": source.path.name, "step": source.steps if request.at is None else request.at}
    return attrs.evolve(experiment, header=attrs.evolve(experiment.header, origin=origin)), memory


def inputs_of(request: Request, experiment: Experiment) -> list[Path]:
    return [*map(Path, filter(None, [request.toml_file, request.start_from])), *experiment.named_files()]


def _new_path(experiment: Experiment) -> Path:
    names = "-".join(experiment.found[role].name for role in ("environment", "policy"))
    return Path("recordings", f"{names}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}.h5")


def _begin(held: Claim, shown: Path, simulation: Simulation, width: int) -> None:
    """Put a whole file with the starting snapshot in place."""
    header = simulation.experiment.header
    try:
        create(held.draft, header, plugin_columns(simulation), width)
        with Writer(held.draft, header) as writer:
            Recorder(simulation, writer).commit(final=True)
    except (OSError, NoRoom) as error:
        raise InputError(
            f"Cannot write {shown}. {getattr(error, 'strerror', error)} Choose another place with -o."
        ) from None
    checkpoint.discard(held.path)  # of a killed run that this one replaces
    held.publish()


def launch(request: Request, on_commit: OnCommit | None = None, audited: bool = True) -> tuple[Path, Experiment]:
    experiment, memory = prepare(request)
    path = _new_path(experiment) if request.out is None else Path(request.out)
    with claim(path, request.force, inputs_of(request, experiment)) as held:
        require_disk(experiment.header, 0, held.path)
        header, width = experiment.header, team_width(request.runs, request.threads)
        height = band_height(header, width) if header.keep == "steps" else 0
        widened: Mapping[str, Any] = {}
        while True:
            try:
                with Simulation(experiment, range(header.runs), width, height, request.threads, widened) as simulation:
                    simulation.audited = audited
                    simulation.start(memory)
                    simulation.sign()
                    _begin(held, path, simulation, width)
                    return record(held, path, simulation, on_commit), experiment
            except Fault as fault:  # an int in the starting state turned into a float: start again with room for it
                if not fault.widen:
                    raise
                widened = {**widened, **fault.widen}
