cimport cython
cimport robo_sim.core.libm as math
from robo_sim.core.clock cimport ControlPeriods, SimClock
from robo_sim.physics.movers cimport Mover
from robo_sim.simulation.onboard cimport Onboard
from robo_sim.simulation.recording cimport Recording, Snapshot, state_of

@cython.final
cdef class Simulation:
    cdef dict __dict__  # for all that no step reads
    cdef readonly SimClock clock
    cdef readonly ControlPeriods control_periods
    cdef readonly Recording recording
    cdef readonly object obstacles
    cdef readonly dict onboard, spawned_robots
    cdef long long _rebuild_step
    cdef list _movers, _onboards
    cdef tuple _shared_log
    cdef bint _measures_clearance, _limits_clearance

    cpdef void step(self) except *
    cpdef void run_until(self, long long last_step, long long steps_per_reading) except *
    @cython.locals(mover=Mover, onboard=Onboard)
    cpdef void advance_to(self, long long last_step) except *
    @cython.locals(onboard=Onboard)
    cpdef void read_sensors(self) except *
    cpdef observe(self)
    @cython.locals(mover=Mover)
    cpdef dict movers(self)
    cpdef Snapshot snapshot(self)
    cdef _expire_trees(self)
    cdef _fire_due_events(self)
    @cython.locals(onboard=Onboard)
    cdef void _measure_clearances(self) except *
