"""Channel stages from waveforms to waveforms, such as noise and reverberation."""
