cimport cython
cimport robo_sim.core.libm as math
from robo_sim.core.planar cimport body_motion, norm

cdef double _MIN_INTERVAL, _ZEROS_TIMEOUT, _SHORT_GAP, _MIN_MODULUS, _ALIASING_LIMIT

cdef class EncoderMonitor:
    cdef double left, right, double_path, _modulus
    cdef object _parameters, _wrap_diagnosis

    cdef void check_wraparound(self, double count, double last_change, double change) except *
    cdef _diagnose_aliasing(self)
    cdef _diagnose_jump(self, double count, double last_change, double change)

cdef class WheelCounter:
    cdef readonly double dt, left, right
    cdef object _warn
    cdef EncoderMonitor _monitor
    cdef bint _has_baseline, _ignores_zeros, _two_publishers
    cdef long long _stamp, _first_zeros, _last_zeros
    cdef double _left_per_tick, _right_per_tick, _modulus, _revolution, _max_speed
    cdef double _left_count, _right_count, _left_change, _right_change, _interval, _max_count_rate

    cpdef bint update(self, long long stamp, double left, double right) except -1
    @cython.locals(is_angle=bint, is_wrap=bint, is_restart=bint)
    cdef bint _accept_change(self, double last_left, double last_right) except -1
    cdef _take_baseline(self, long long stamp, double dt)
    cdef _warn_not_finite(self, double left, double right)
    cdef _warn_of_reset(self, bint is_wrap, bint is_restart, double left, double right)
    cdef bint _filter_zeros(self, long long stamp, double left, double right) except -1
    cdef _restart_from_zero(self, long long stamp)

cpdef bint is_outage(double dt, double usual_dt) except -1
