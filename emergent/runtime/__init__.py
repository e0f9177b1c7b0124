"""Random streams, and the global torch state in which components run."""
