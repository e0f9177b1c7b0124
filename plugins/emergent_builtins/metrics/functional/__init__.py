"""Control experiments that intervene on messages or observations, and measure the resulting accuracy."""
