"""Information-theoretic metrics."""
