"""The built-in plugins. They use the same public names of the core as any third party."""
