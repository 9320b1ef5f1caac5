cimport cython
cimport robo_sim.core.libm as math
from robo_sim.core.planar cimport clamp, wrap_angle
from robo_sim.learning.observation cimport Observer
from robo_sim.simulation.goals cimport GoalProgress
from robo_sim.simulation.onboard cimport Onboard
from robo_sim.simulation.simulation cimport Simulation

cdef double _SUCCESS_REWARD, _COLLISION_REWARD, _REWARD_PER_SECOND
cdef object _ARRAY

cdef class _PoseBuffer:
    cdef object _array
    cdef double[::1] _values

    cdef new_array(self, double x, double y, double yaw)

cdef class Episode:
    cdef readonly Simulation simulation
    cdef readonly double distance
    cdef Onboard _onboard
    cdef GoalProgress _progress
    cdef Observer _observer
    cdef _PoseBuffer _pose
    cdef list _others
    cdef object _goal
    cdef double _max_speed, _max_turn, _time_limit, _goal_x, _goal_y

    @cython.locals(other=Onboard, is_success=bint)
    cpdef step(self, action)
    cpdef observe(self, double forward, double turning)
    cpdef info(self, bint collided, bint is_success)

cdef (double, double) _clip_action(action) except *  # uses objects
