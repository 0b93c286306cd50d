"""Pixel grids and their WCS: where a pixel is on the sky, and on another grid."""
