cimport cython
cimport robo_sim.core.libm as math
from robo_sim.core.odometry.dead_reckoning cimport Covariance, DeadReckoning, HeadingError
from robo_sim.core.odometry.wheel_counter cimport is_outage
from robo_sim.core.planar cimport arc_displacement, body_motion

cdef int X, Y, SCALE, YAW, BIAS, WHEEL_YAW
cdef double BIAS_DRIFT, WINDOW, _GATE_AT_REST, _GATE_MOVING

cdef class Window:
    cdef public double seconds, rolled, wheel_turn, gyro_turn, corrected

cdef class _Conflict:
    cdef public double gyro_lead, yaw_std, position_std
    cdef public Window steady

cdef class GyroFusion(DeadReckoning):
    cdef readonly double bias
    cdef readonly object monitor
    cdef bint is_misconfigured
    cdef double[6][6] _p
    cdef object _parameters, _checkpoint
    cdef Window _window
    cdef _Conflict _conflict
    cdef double _noise_density, _quantization, _interval, _rest_time, _residual
    cdef double _earlier_bias, _earlier_variance

    cpdef double move(self, double left, double right) except? -1
    cpdef double fuse(self, double left, double right, double dt, double gyro_rate) except? -1
    cpdef Covariance covariance(self) except *
    cpdef HeadingError heading_error(self) except *
    cdef void _predict(self, double dt, double dx, double dy, double wheel_turn, bint with_gyro) except *
    cdef void _couple(self, int state, int source, double gain) except *
    cdef void _add_slip(self, double rolled, double side, double dx, double dy, double turn, bint with_gyro) except *
    @cython.locals(effect='double[6]')
    cdef void _add_noise(self, double variance, double x, double y, double yaw, double wheel_yaw) except *
    cdef double _compare(self, double gyro_lead, double gate, double dt) except? -1
    @cython.locals(cross='double[6]')
    cdef double _correct(self, double residual_variance) except? -1
    cdef void _reset_state(self, int state, double variance) except *
    cdef _begin_conflict(self)
    cdef _evaluate_window(self, Window window)
