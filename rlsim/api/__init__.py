"""The public functions. Each command is a thin call to one of these, and `rlsim/__init__.py` exports them lazily."""
