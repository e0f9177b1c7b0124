"""Channel stages from symbols to symbols."""
