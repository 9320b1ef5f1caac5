cimport cython
cimport robo_sim.core.libm as math
from robo_sim.core.planar cimport norm

cdef double _HALF_NEAR

cdef class Observer:
    cdef object _parameters, _array
    cdef float[::1] _values
    cdef Py_ssize_t _count
    cdef double _range_max

    cdef set_ranges(self, ranges)
    @cython.locals(beam=Py_ssize_t, has_return=bint)
    cdef void _set_nearness(self, double[::1] ranges) except *
    cdef observe(self, double x, double y, double yaw, double forward, double turning)
