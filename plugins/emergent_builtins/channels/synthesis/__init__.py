"""Voices: channel stages from messages to waveforms."""
