"""Built-in heads, which map a listener's state to its answer."""
