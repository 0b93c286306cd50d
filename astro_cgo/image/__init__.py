"""The multi-band image: validation, missing data, sky, noise, PSF width and filtering."""
