cimport cython
cimport robo_sim.core.libm as math
from robo_sim.core.planar cimport norm
from robo_sim.simulation.recording cimport RobotRecord

cdef double _EPSILON

cdef class GoalProgress:
    cdef readonly object expected
    cdef readonly double nearest, decided_at
    cdef RobotRecord _record
    cdef double _x, _y, _tolerance, _deadline, _farthest
    cdef bint _is_parked

    cpdef double distance(self) except? -1
    cpdef bint is_reached(self) except -1
    @cython.locals(has_left=bint, is_holding_station=bint)
    cpdef double update(self, double time, bint is_last) except? -1
