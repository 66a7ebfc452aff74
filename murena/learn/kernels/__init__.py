"""The inner loops, compiled by numba. They release the GIL, so callers can run them on threads."""

from numba import njit

kernel = njit(cache=True, nogil=True, error_model="numpy")
inlined = njit(inline="always", error_model="numpy")
