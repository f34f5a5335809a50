"""Grids of experiments, run on this machine or on a Dask cluster."""
