cimport cython
cimport robo_sim.core.libm as math
from robo_sim.core.planar cimport clamp
from robo_sim.physics.body cimport Body
from robo_sim.physics.grid cimport Grid
from robo_sim.physics.random_streams cimport UniformStream

cdef class SlipSequence:
    cdef UniformStream _random
    cdef double _log_of_grip, _gap

    cpdef bint next_trial(self) except -1
    cdef double _draw_gap(self) except? -1

cdef class _Wheel:
    cdef UniformStream random
    cdef double scale, offset, ground, _segment_left
    cdef bint _slipping

    cdef double slip_by_length(self, double distance, double probability, double segment) except? -1

cdef class Traction:
    cdef dict __dict__  # so that a slip model of your own may add attributes without declaring them
    cdef public SlipSequence slips
    cdef public object log
    cdef Body _body
    cdef Grid _floor
    cdef _Wheel _left, _right
    cdef bint _started
    cdef double _probability, _loss, _slip_length, _max_change

    cdef (double, double) ground_distances(self, double left, double right) except *
    cdef double _ground_distance(self, _Wheel wheel, double rolled) except? -1
    @cython.locals(probability=double)
    cdef double _slipping_fraction(self, _Wheel wheel, double distance) except? -1
    cdef _add_to_log(self, double left, double right)
