"""Exact values of finite problems, by dynamic programming on a model that is found from the environment itself."""
