"""Loading and splitting of the audio that channel stages use: speech, noise and room impulse responses."""
