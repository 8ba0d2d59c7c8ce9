"""Coordinate ascent on the mean-field bound of a pairwise model."""

from cython cimport floating
from libc.math cimport INFINITY, exp, fabs
from libc.stdint cimport int64_t

import numpy as np


def sweep(
    const floating[:, ::1] unary,  # (n, k)
    const int64_t[::1] ends,  # (2m,): edge e joins ends[2e] and ends[2e + 1]
    const floating[:, :, ::1] tables,  # (m or 1, k, k), finite
    const int64_t[::1] inbox,  # places in `ends`, grouped by node
    const int64_t[::1] inbox_start,  # (n + 1,)
    floating[:, ::1] marginals,  # (n, k), updated in place
):
    """Update each node in turn, and return the largest change of a probability."""
    cdef Py_ssize_t node, place, slot, table, a, b, k = unary.shape[1]
    cdef double[::1] field = np.empty(k)
    cdef double weight, peak, total, change = 0
    with nogil:
        for node in range(unary.shape[0]):
            for a in range(k):
                field[a] = unary[node, a]
            for place in range(inbox_start[node], inbox_start[node + 1]):
                slot = inbox[place]
                table = slot // 2 if tables.shape[0] > 1 else 0
                for b in range(k):
                    weight = marginals[ends[slot ^ 1], b]
                    if slot % 2:
                        for a in range(k):
                            field[a] += weight * tables[table, b, a]
                    else:
                        for a in range(k):
                            field[a] += weight * tables[table, a, b]
            peak, total = -INFINITY, 0
            for a in range(k):
                peak = max(peak, field[a])
            for a in range(k):
                field[a] = exp(field[a] - peak)
                total += field[a]
            for a in range(k):
                weight = <floating>(field[a] / total)
                change = max(change, fabs(weight - marginals[node, a]))
                marginals[node, a] = weight
    return change
