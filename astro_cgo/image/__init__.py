"""Bands and observations, the checks on what a caller passes in, and plain operations on pixels."""
