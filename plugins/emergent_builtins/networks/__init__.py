"""Network modules that several built-in plugins share."""
