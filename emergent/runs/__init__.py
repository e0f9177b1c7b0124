"""Run directories: executing a plan in one, resuming it, and opening its results and agents."""
