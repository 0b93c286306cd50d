"""Measurements of the sources: photutils' catalogues, PSF-matched fluxes, flags and tables."""
