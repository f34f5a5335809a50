"""Puts a plugin through every check, with each of its pairings."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import attrs
import numpy as np

from rlsim.authoring import checks, probabilities
from rlsim.authoring.partners import Pairing, pairings
from rlsim.authoring.trial import Failed, Skipped, Trial
from rlsim.contract.errors import InputError, RunError, unknown
from rlsim.contract.policy import GradientPolicy
from rlsim.loading import discovery
from rlsim.loading.discovery import PluginRef
from rlsim.loading.plugin_errors import describe
from rlsim.loading.values import count
from rlsim.storage.header import MOST_SEED


@attrs.frozen
class Finding:
    """`detail` says what to change, or why the check does not apply."""

    check: str
    status: Literal["passed", "failed", "skipped"]
    detail: str = ""


@attrs.frozen
class Checked:
    """One plugin's findings, and the pairings in which it was tried."""

    role: str
    name: str
    pairings: tuple[str, ...]
    findings: tuple[Finding, ...]

    def __str__(self) -> str:
        tried = f", tried as {'; '.join(self.pairings)}" if self.pairings else ""
        lines = (f"  {one.status:<7}  {one.check}: {one.detail}".removesuffix(": ") for one in self.findings)
        return "\n".join([f"The {self.role} {self.name}{tried}", *lines])


@attrs.frozen(repr=False)
class Report:
    """True if no check failed, so a test is `assert report, report`."""

    plugins: tuple[Checked, ...]

    def having(self, status: str) -> dict[str, str]:
        """The checks that have "passed", "failed" or been "skipped", each with its detail."""
        return {one.check: one.detail for plugin in self.plugins for one in plugin.findings if one.status == status}

    def __bool__(self) -> bool:
        return not self.having("failed")

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self.plugins))


def _checks(subject: PluginRef) -> dict[str, Callable[[Trial], None]]:
    policy = subject.role == "policy"
    return {
        "runs": checks.runs,
        "spaces": checks.within_spaces,
        "determinism": checks.determinism,
        "hidden state": checks.hidden_state,
        **({"memory": checks.rebuilt_memory} if subject.role != "environment" else {}),
        **({"probabilities": probabilities.true_probabilities} if policy else {}),
        **({"gradient": probabilities.true_gradient} if issubclass(subject.cls, GradientPolicy) else {}),
        "resume": checks.resumed,
        "compiled": checks.compiled,
    }


def _finding(name: str, check: Callable[[Trial], None], trials: list[Trial]) -> Finding:
    skips = []
    for trial in trials:
        where = f"As {trial.pairing.plugins.title}: " if len(trials) > 1 else ""
        try:
            with np.errstate(all="ignore"):
                check(trial)
        except Skipped as skip:
            skips.append(str(skip))
        except (Failed, InputError, RunError) as error:
            return Finding(name, "failed", f"{where}{error}")
        except Exception as error:  # of a method that the check called itself
            return Finding(name, "failed", f"{where}{describe(error)}.")
    return Finding(name, "skipped", skips[0]) if len(skips) == len(trials) else Finding(name, "passed")


def _findings(subject: PluginRef, trials: list[Trial], interpret: bool) -> Iterator[Finding]:
    blocker = None
    for name, check in _checks(subject).items():
        if blocker or (interpret and check is checks.compiled):
            yield Finding(name, "skipped", f"it needs {blocker!r} to pass" if blocker else "`interpret=True` was given")
            continue
        yield (finding := _finding(name, check, trials[:1] if check is checks.compiled else trials))
        if finding.status == "failed" and check in (checks.runs, checks.determinism, checks.hidden_state):
            blocker = name  # all later checks compare runs, so they would only repeat it


def _examine(subject: PluginRef, tried: list[Pairing], steps: int, seed: int, interpret: bool) -> Checked:
    with tempfile.TemporaryDirectory(prefix="rlsim-check-") as folder:
        trials = [Trial(subject.role, one, steps, seed, Path(tempfile.mkdtemp(dir=folder))) for one in tried]
        findings = tuple(_findings(subject, trials, interpret))
    return Checked(subject.role, subject.name, tuple(one.plugins.title for one in tried), findings)


def _subjects(plugin: Any, own: tuple[PluginRef, ...], roles: list[str]) -> list[PluginRef]:
    if not isinstance(plugin, str) or plugin.endswith(".py"):
        if refs := list(discovery.gather([plugin])):
            return refs
        raise InputError(f"{plugin} defines no class that derives from Environment, Policy or Agent.")
    known = {
        (role, entry.name, discovery.package_of(entry)[0])
        for role in roles
        for entry in discovery.installed(role, True)
    }
    known |= {(ref.role, ref.name, ref.distribution) for ref in own if ref.role in roles}
    named = {role for role, name, package in known if discovery.is_named(name, package, plugin)}
    if not named:
        raise unknown("plugin", plugin, {name for _, name, _ in known})
    return [discovery.find(role, plugin, own) for role in roles if role in named]


def check(
    plugin: Any,
    *,
    environment: Any = None,
    policy: Any = None,
    agent: Any = None,
    steps: int | str = 600,
    seed: int | str = 0,
    interpret: bool = False,
    plugins: Any = (),
    settings: Mapping[str, Any] | None = None,
    **more_settings: Any,
) -> Report:
    """Test a plugin against the contract. The report is true if nothing failed.

    plugin: a name, class or instance, or a file, all of whose plugins are checked.
    environment, policy, agent: its partners; by default, built-in ones that accept it.
    steps: the length of each trial run. It should be enough for the agent to learn something.
    interpret: leave out the comparison with compiled code.
    """
    own = discovery.gather(plugins)
    given = {"environment": environment, "policy": policy, "agent": agent}
    length = count(steps, "steps", 4, 1_000_000)
    key = count(seed, "seed", 0, MOST_SEED)
    subjects = _subjects(plugin, own, [role for role, one in given.items() if one is None])
    own = (*own, *subjects)
    checked = []
    partners = {role: discovery.find(role, one, own) for role, one in given.items() if one is not None}
    for subject in subjects:
        subject.require_sound()
        tried = pairings(subject, partners, {**(settings or {}), **more_settings}, own)
        checked.append(_examine(subject, tried, length, key, interpret))
    return Report(tuple(checked))
