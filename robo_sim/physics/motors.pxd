from robo_sim.core.planar cimport body_motion, clamp, wheel_motion

cdef class Motors:
    cdef readonly double left_duty, right_duty, left_rolled, right_rolled
    cdef public double left_speed, right_speed
    cdef bint left_stalled, right_stalled
    cdef double _dt, _response, _left_gain, _right_gain, _max_wheel_speed, _full_speed, _track
    cdef double _deadband, _stall_speed, _max_speed, _max_turn_rate
    cdef double _max_speed_change, _max_turn_change, _max_wheel_change

    cpdef (double, double) twist_to_duty(self, double speed, double turn_rate) except *
    cpdef void set_duty(self, double left, double right) except *
    cpdef (double, double) step(self) except *
    cdef double _lagged_speed(self, double speed, double duty, double gain) except? -1
    cdef (double, double) _limit_body_acceleration(self, double left, double right) except *

cdef double _limit(double value, double limit) except? -1
