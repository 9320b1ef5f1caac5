cimport cython
cimport robo_sim.core.libm as math
from robo_sim.core.clock cimport ControlPeriods, SimClock
from robo_sim.physics.movers cimport Mover
from robo_sim.physics.solids cimport Group
from robo_sim.simulation.onboard cimport Onboard

cdef class Stepper:
    cdef readonly SimClock clock
    cdef public ControlPeriods control_periods
    cdef Group _body_tree, _mover_tree
    cdef list _movers, _onboards
    cdef public bint measures_clearance, limits_clearance

    cpdef void step(self) except *
    cpdef void run_until(self, long long last_step, long long steps_per_reading) except *
    @cython.locals(mover=Mover, onboard=Onboard)
    cpdef void advance_to(self, long long last_step) except *
    @cython.locals(onboard=Onboard)
    cpdef void read_sensors(self) except *
    @cython.locals(onboard=Onboard)
    cpdef void measure_clearances(self) except *
    cpdef fire_due_events(self)
