"""A Gymnasium environment's own picture of itself."""

import os
from typing import Any

import gymnasium

from rlsim.contract.errors import log


def frame(env: gymnasium.Env[Any, Any]) -> Any:
    """RGB pixels, or None if it cannot draw itself. Runs leave the render mode unset, so it is lent for this call."""
    if "rgb_array" not in env.metadata.get("render_modes", ()):
        return None
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")  # the banner would go to stdout
    inner = env.unwrapped
    mode, inner.render_mode = inner.render_mode, "rgb_array"
    try:
        return env.render()
    except gymnasium.error.DependencyNotInstalled as error:
        log.warning("Showing observations, not the environment's own frames: %s", error)
        return None
    finally:
        inner.render_mode = mode
