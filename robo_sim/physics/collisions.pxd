cimport cython
cimport robo_sim.core.libm as math
from robo_sim.core.clock cimport SimClock
from robo_sim.core.planar cimport arc_displacement
from robo_sim.physics.distance cimport DistanceQuery
from robo_sim.physics.motors cimport Motors
from robo_sim.physics.solids cimport Node, Solid

cdef double _SKIN, _MAX_CLEARANCE, _RELEASE_GAP, _LOOK_AHEAD, _STANDING_SPEED

cdef class Bumper:
    cdef public bint touching
    cdef public double clearance_limit
    cdef readonly list collisions
    cdef readonly set cut_off
    cdef readonly long long touches
    cdef readonly double min_gap, min_clearance, min_clearance_time
    cdef Solid _body
    cdef Motors _motors
    cdef SimClock _clock
    cdef DistanceQuery _query, _query_without_movers
    cdef readonly object min_clearance_other
    cdef long long _step, _standing_steps
    cdef double _moved_at, _last_distance, _last_turn
    cdef double _corner_radius, _others_step, _free_distance, _gap_bound, _known_gap

    cdef double time_of_impact(self, double distance, double turn) except? -1
    cdef double _advance(self, double distance, double turn, double sweep, double gap) except? -1
    cdef _begin_contact(self, double distance, double turn, double fraction)
    @cython.locals(is_spinning=bint, is_at_rest=bint)
    cpdef bint is_standing(self) except -1
    cdef double _speed(self, double distance, double turn) except? -1
    cpdef void update_min_clearance(self, double below) except *

cdef _allow_interrupt()
