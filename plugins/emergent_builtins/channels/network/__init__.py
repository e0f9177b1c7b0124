"""Channel stages that model a data link: its latency, its losses and its resolution."""
