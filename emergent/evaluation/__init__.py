"""Evaluates trained agents: samples rounds in a condition, and computes their accuracy, language and metrics."""
