"""The training step and its loop, validation, hooks, and the hardware settings that they run with."""
