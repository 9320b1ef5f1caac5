from robo_sim.core.libm cimport round

cdef class SimClock:
    cdef readonly double rate, time
    cdef readonly long long steps, first_step, stamp
    cdef public long long next_event_step

    cpdef void set_steps(self, long long steps) except *

cdef class ControlPeriods:
    cdef object _random
    cdef double _period, _jitter, _rate, _steps, _time
    cdef long long _count, _end

    cpdef double next_seconds(self) except? -1  # uses objects
    cpdef long long next_steps(self) except? -1
