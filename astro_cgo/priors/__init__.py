"""Segmentation guided by what is known of the sources from elsewhere."""
