"""Plays experiments: the loop, its buffers, and the threads that drive it. Nothing here knows of files."""
