cimport cython
cimport robo_sim.core.libm as math
from robo_sim.core.planar cimport norm

cdef double _HALF_NEAR

cdef class Observer:
    cdef object _parameters, _array, _beams
    cdef float[::1] _values
    cdef Py_ssize_t _count
    cdef double _range_max

    cdef set_ranges(self, ranges)
    @cython.locals(values='float[::1]', beam=Py_ssize_t, found=float, range_max=float, half=float, nearness=float)
    cdef void _convert_to_nearness(self) except *
    cdef observe(self, double x, double y, double yaw, double forward, double turning)
