"""A bandit that dawdles while a file exists, so that a test can stop it in the middle, and that can be told to fail."""

import os
import time
from pathlib import Path

import attrs

from rlsim import Discrete, Environment, Outcome, Problem, setting


@attrs.frozen
class Gated(Environment):
    size: int = setting(2, "how many actions")
    fault: str = setting("no", "raise or crash")

    compiled = False

    def describe(self):
        return Problem(actions=Discrete(self.size), discount=0, steps=3000)

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        gate = Path(os.environ.get("GATE", "no gate"))
        if gate.exists():
            gate.with_name(f"{self.size}-{os.getpid()}.pid").touch()
            time.sleep(0.02)
        if self.fault == "raise":
            raise ValueError("out of order")
        if self.fault == "crash":
            os._exit(3)
        return Outcome(state, rng.normal(float(action)))
