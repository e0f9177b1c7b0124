"""Parameter update algorithms, and schedules."""
