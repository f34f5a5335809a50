"""Puts a plugin through every check, with each of its pairings."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

import attrs
import numpy as np

from rlsim.authoring import chances, checks
from rlsim.authoring.partners import Pairing
from rlsim.authoring.trial import Failed, Skipped, Trial
from rlsim.contract.errors import InputError, RunError
from rlsim.contract.policy import GradientPolicy
from rlsim.experiment.blame import describe
from rlsim.experiment.discovery import Found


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
        lines = (f"  {one.status:<7}  {one.check}{': ' * bool(one.detail)}{one.detail}" for one in self.findings)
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


def _checks(subject: Found) -> dict[str, Callable[[Trial], None]]:
    policy = subject.role == "policy"
    return {
        "runs": checks.runs,
        "spaces": checks.within_spaces,
        "determinism": checks.determinism,
        "hidden state": checks.hidden_state,
        **({"memory": checks.rebuilt_memory} if subject.role != "environment" else {}),
        **({"probabilities": chances.true_probabilities} if policy else {}),
        **({"gradient": chances.true_gradient} if issubclass(subject.cls, GradientPolicy) else {}),
        "resume": checks.resumed,
        "compiled": checks.compiled,
    }


def _finding(name: str, check: Callable[[Trial], None], trials: list[Trial]) -> Finding:
    skips = []
    for trial in trials:
        where = f"As {trial.pairing.cast.title}: " * (len(trials) > 1)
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


def _findings(subject: Found, trials: list[Trial], interpret: bool) -> Iterator[Finding]:
    blocker = None
    for name, check in _checks(subject).items():
        if blocker or (interpret and check is checks.compiled):
            yield Finding(name, "skipped", f"it needs {blocker!r} to pass" if blocker else "--interpret was given")
            continue
        yield (finding := _finding(name, check, trials[:1] if check is checks.compiled else trials))
        if finding.status == "failed" and check in (checks.runs, checks.determinism, checks.hidden_state):
            blocker = name  # all later checks compare runs, so they would only repeat it


def examine(subject: Found, pairings: list[Pairing], steps: int, seed: int, interpret: bool) -> Checked:
    with tempfile.TemporaryDirectory(prefix="rlsim-check-") as folder:
        trials = [Trial(subject.role, one, steps, seed, Path(tempfile.mkdtemp(dir=folder))) for one in pairings]
        findings = tuple(_findings(subject, trials, interpret))
    return Checked(subject.role, subject.name, tuple(one.cast.title for one in pairings), findings)
