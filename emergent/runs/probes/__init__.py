"""Records a fixed batch with each finished stage, and replays it before the stage is reused."""
