"""The lowest layer: errors, file I/O, config classes, and plugins with their registry and fingerprints."""
