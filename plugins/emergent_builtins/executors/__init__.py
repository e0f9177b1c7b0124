"""Built-in executors of sweeps."""
