"""Runs experiments: the loop (`tile`), its compiler, and the threads and blocks that drive it."""
