"""What a plugin promises and what it may rely on. This package is the specification; it imports nothing of rlsim."""
