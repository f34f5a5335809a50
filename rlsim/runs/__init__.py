"""An experiment and its recording: running, reading, resuming, forking and proving it."""
