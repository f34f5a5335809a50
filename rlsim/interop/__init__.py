"""Bridges to other tools: Gymnasium in both directions, Minari datasets, and tables."""
