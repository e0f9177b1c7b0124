"""Channel stages from waveforms to frames, and the phone recogniser."""
