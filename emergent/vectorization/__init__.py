"""Trains many runs as one batched step, and traces, compiles and replays that step."""
