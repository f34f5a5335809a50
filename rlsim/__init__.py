"""Reinforcement-learning experiments that are compiled, recorded step by step, and exactly repeatable.

`__init__.pyi` lists the public names. Each is imported when it is first used, so a command waits for no others.
"""

import importlib
import sys

import lazy_loader

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [
    name for name in _names if name not in ("gymnasium", "math", "open", "parts", "scene", "tables")
]  # some hide Python's own

if hasattr(sys.modules.get("gymnasium"), "registry"):  # it has no entry points, so this is what adds rlsim/NAME-v0
    importlib.import_module("rlsim.interop.registration").register()
