"""Estimates a fixed policy's value from a recording, or says why that cannot be done."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import attrs

from rlsim.analysis.intervals import Interval
from rlsim.contract.errors import InputError
from rlsim.engine.compile_loop import in_python_if_doubted
from rlsim.loading.values import share, step_or_best
from rlsim.offpolicy.estimators import ESTIMATORS, Estimates, Ratio
from rlsim.offpolicy.given import given_predictions, given_probabilities, is_table
from rlsim.offpolicy.logger import has_drifted, require_plausible, require_probabilities
from rlsim.offpolicy.overlap import require_unseen
from rlsim.offpolicy.probabilities import Given
from rlsim.offpolicy.replay import Weighing
from rlsim.offpolicy.target import Target, target_for
from rlsim.offpolicy.terms import Terms, bandit_terms, episode_terms
from rlsim.runs.memories import has_learned
from rlsim.runs.picking import pick_ticks
from rlsim.runs.recording import Recording, Source

_FEW = 30  # effective samples


@attrs.frozen(kw_only=True)
class Evaluation:
    """`estimate`, `low` and `high` are those of the `method` recommended. An end that nothing bounds is infinite."""

    estimate: float
    low: float
    high: float
    lift: Interval  # the estimate less `logged`
    logged: Interval  # what the behavior policy earned
    method: str
    measure: str
    estimates: dict[str, Interval]
    direct_method: float | None  # what the reward model alone predicts
    logger_learns: bool
    unit: str  # "step" or "episode"
    units: int
    effective_sample_size: float  # in units
    mean_weight: float  # near 1 if the log has seen all that the target does
    steps_used: int
    steps_left_out: int  # as the target might have done something that the behavior policy could not
    steps_unfinished: int  # in episodes too near a run's end
    notes: list[str]


def _notes(weighing: Weighing, found: Estimates) -> Iterator[str]:
    recording = weighing.recording
    if found.effective < _FEW:
        yield "The effective sample size is small. A longer log, or one from a policy nearer the target, would help."
    if found.unseen:
        yield f"About {found.unseen:.0%} of what the target does seems missing from the log, so intervals are wider."
    if found.terms.lost:
        yield f"About {found.terms.lost:.2%} of what the target does is in left-out steps, which widens the intervals."
    if any(key.startswith("environment.") for fork in recording.header.forks for key in fork.settings):
        yield "A fork changed the environment, so the value is an average of that before and after."
    if not weighing.replayed:
        yield "It was assumed that the behavior policy could always take every action that the target takes."


def _require_usable(weighing: Weighing, found: Estimates, estimate: Interval) -> None:
    path, name = weighing.recording.path, weighing.target.name
    used, unsupported = found.terms.counts["used"], found.terms.counts["unsupported"]
    if not used and not unsupported:
        raise InputError(
            f"No step can be used: every episode of {path} starts too near its run's end. Use a longer log."
        )
    if not used:
        raise InputError(
            f"No step can be used: {'at every step' if found.problem.bandit else 'in every episode'} of {path}, "
            f"{name} might take an action that the behavior policy could not. "
            "Use a log from a policy that explores, such as eg or random."
        )
    if math.isnan(estimate.mean):
        raise InputError(
            f"No episode of {path} is one that {name} could have played to its end. "
            "Use shorter episodes, a longer log, or a target nearer to the behavior policy."
        )
    if found.effective < 2 and estimate.high - estimate.low == math.inf:
        raise InputError(
            f"Too few steps can be used to bound an estimate: {used:,} of those in {path}, with an effective "
            f"sample size of {found.effective:.2g}. At {unsupported:,}, {name} might take an action "
            "that the behavior policy could not. Use a longer log, or one from a policy that explores more."
        )


def _measure(recording: Recording, discount: float) -> str:
    unit = f" in {recording.problem.reward_unit}" if recording.problem.reward_unit else ""
    if recording.problem.bandit:
        return f"mean reward{unit} a step"
    return f"mean return{unit}" + (f", discounted by {discount:g}" if discount < 1 else "")


def _evaluate(weighing: Weighing, discount: float, predictions: Any) -> Evaluation:
    recording = weighing.recording
    bandit = recording.problem.bandit
    if not bandit and not recording.episode_count:
        raise InputError(
            f"{recording.path} is no bandit and has no finished episode, so there is no return to estimate."
        )
    require_probabilities(recording, weighing.run, weighing.steps)
    learns = has_learned(recording) or has_drifted(recording, weighing.run, weighing.steps)

    def add_up(interpret: bool) -> Terms:
        own = attrs.evolve(weighing, interpret=interpret)
        return bandit_terms(own, learns, predictions) if bandit else episode_terms(own, discount)

    terms = in_python_if_doubted(add_up, weighing.interpret, f"the evaluation of {weighing.target.name}")
    require_plausible(recording, *terms.excess)
    found = Estimates(terms, recording.problem, discount, learns)
    estimates = {name: found.value(name) for name, (top, _) in ESTIMATORS.items() if top in terms.groups}
    method = "doubly_robust" if bandit else "self_normalised"
    _require_usable(weighing, found, estimates[method])
    return Evaluation(
        estimate=estimates[method].mean,
        low=estimates[method].low,
        high=estimates[method].high,
        lift=found.lift(method),
        logged=found.logged(),
        method=method,
        measure=_measure(recording, discount),
        estimates=estimates,
        direct_method=Ratio.of(terms, "direct", "share").value if bandit else None,
        logger_learns=learns,
        unit="step" if bandit else "episode",
        units=terms.counts["units"],
        effective_sample_size=found.effective,
        mean_weight=found.mean_weight.value,
        steps_used=terms.counts["used"],
        steps_left_out=terms.counts["unsupported"],
        steps_unfinished=terms.counts["steps"] - terms.counts["used"] - terms.counts["unsupported"],
        notes=list(_notes(weighing, found)),
    )


def evaluate(
    log: Source,
    policy: Any,
    *,
    at: int | str | None = None,
    run: int | None = None,
    steps: slice | range | str | None = None,
    predictions: Any = None,
    discount: float | None = None,
    assume_support: bool = False,
    interpret: bool = False,
    plugins: Any = (),
    settings: Mapping[str, Any] | None = None,
    **more_settings: Any,
) -> Evaluation:
    """Estimate a fixed policy's mean reward a step on a bandit, or else its mean return, from logged steps alone.

    policy: a recording, for the policy that it learned; or a name, class or instance, for one that has learned nothing.
        Further keywords, or `settings`, change its settings. Or a table or an array of each step's probabilities.
    at: use the recording's memory before this step, or its "best", not that at its end.
    run, steps: use only this run of the log, or only a slice of its steps.
    predictions: a table or an array of each action's predicted reward at each step, in place of rlsim's own.
    discount: for the returns of episodes (1).
    assume_support: do not replay the log's policy, but trust that it could always do all that the target does.
    """
    recording = Recording(log, plugins)
    picked = pick_ticks(recording, steps, run)
    discount = 1.0 if discount is None else share(discount, "discount")
    settings = {**(settings or {}), **more_settings}
    moment = step_or_best(at)
    if not is_table(policy):
        target = target_for(
            recording.problem, policy, moment, settings, plugins or getattr(policy, "plugins", recording.plugins)
        )
    elif settings or at is not None:
        raise InputError("A table of probabilities has no settings, and no `at=`.")
    else:
        given = given_probabilities(policy, recording, picked)
        target = Target("the table", Given(problem=recording.problem), probabilities=given)
    if target.source:
        require_unseen(target.source, moment, recording, run, picked)
    predicted = None if predictions is None else given_predictions(predictions, recording, picked)
    replayed = recording.header.simulated and not assume_support
    return _evaluate(Weighing(recording, run, picked, target, replayed, interpret), discount, predicted)
