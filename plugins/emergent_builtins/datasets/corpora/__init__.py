"""Public corpora that `emergent data fetch` can download."""
