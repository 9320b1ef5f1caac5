cimport cython
cimport robo_sim.core.libm as math
from robo_sim.core.clock cimport SimClock
from robo_sim.core.planar cimport clamp
from robo_sim.physics.distance cimport DistanceQuery
from robo_sim.physics.solids cimport Solid

cdef double _STANDOFF, _RELEASE_GAP, _MIN_ADVANCE, _LOOK_AHEAD

cdef class _Leg:
    cdef readonly double x, y, cos, sin, distance

cdef class Mover(Solid):
    cdef readonly object spec
    cdef SimClock _clock
    cdef DistanceQuery _query
    cdef Solid _blocker
    cdef (double, double, double) _blocking_pose
    cdef dict _bodies
    cdef list _legs, _stopped_by
    cdef bint _repeats
    cdef long long _distance_step
    cdef double _length, _distance, _closing_step, _free_until

    cdef void step(self) except *
    cdef void _avoid_robots(self) except *
    cdef bint _is_at_blocking_pose(self, Solid body) except -1
    cdef _wait_at(self, double distance)
    cdef _end_encounters(self)
    cdef double _distance_at(self, long long step) except? -1
    cdef double _gap_at(self, double distance, double limit) except? -1
    @cython.locals(leg=_Leg, low=Py_ssize_t, high=Py_ssize_t, middle=Py_ssize_t)
    cdef (double, double) _point_at(self, double distance) except *
