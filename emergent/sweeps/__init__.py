"""Sweeps: grids of runs, the interface of the executors that run them, and their statistics over seeds."""
