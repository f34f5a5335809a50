"""A Gymnasium environment's own picture of itself."""

import os
from typing import Any

import gymnasium

from rlsim.contract.errors import logger

# Otherwise pygame prints a banner, and looks for a display and a sound card.
_QUIET = {"PYGAME_HIDE_SUPPORT_PROMPT": "1", "SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}


def frame(env: gymnasium.Env[Any, Any]) -> Any:
    """RGB pixels, or None if it cannot draw itself. Runs leave the render mode unset, so it is lent for this call."""
    if "rgb_array" not in env.metadata.get("render_modes", ()):
        return None
    inner = env.unwrapped
    lent = {name: value for name, value in _QUIET.items() if name not in os.environ}
    os.environ.update(lent)
    mode = inner.render_mode
    inner.render_mode = "rgb_array"
    try:
        return env.render()
    except gymnasium.error.DependencyNotInstalled as error:
        logger.warning("Showing observations, not the environment's own frames: %s", error)
        return None
    finally:
        inner.render_mode = mode
        for name in lent:
            del os.environ[name]
