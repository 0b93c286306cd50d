"""Cython kernels. They fill arrays that the caller allocates, and release the GIL while they work.

A kernel that takes ``y0`` and ``y1`` writes only those rows, so strips can run on several threads.
The compiler's directives are in ``setup_package.py``.
"""
