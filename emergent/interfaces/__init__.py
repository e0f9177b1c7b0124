"""The base classes of plugins: game, speaker, channel, listener, optimizer, encoder, head and metric."""
