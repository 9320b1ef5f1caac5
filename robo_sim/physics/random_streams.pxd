cimport robo_sim.core.libm as math
from libc.stdint cimport uint64_t

cdef uint64_t _INCREMENT, _FIRST_FACTOR, _SECOND_FACTOR, _64_BITS

cdef class UniformStream:
    cdef uint64_t _state

    cpdef double draw(self) except? -1

cdef class NormalStream:
    cdef object _generator
    cdef double _spare

    cpdef double draw(self) except? -1
    cdef double _uniform(self) except? -1  # uses objects

cdef uint64_t _hash(uint64_t word) except? 0
