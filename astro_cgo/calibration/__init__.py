"""The sky, the noise and the PSF of each band, giving the one calibrated image that all later steps share."""
