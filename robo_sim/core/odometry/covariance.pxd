cimport cython
cimport robo_sim.core.libm as math
from robo_sim.core.odometry.dead_reckoning cimport DeadReckoning
from robo_sim.core.planar cimport body_motion, norm

cdef double _SAMPLE_SPACING, _SAMPLING_MARGIN, _BLEND_START, _BLEND_END, _UNIFORM_HEADING_VARIANCE
cdef Py_ssize_t _KEPT_INTERVALS

cdef class _PositionMoments:
    cdef double complex new_mean, new_square, new_power
    cdef double complex _mean, _conjugate_cross, _cross, _square, _power
    cdef double _scale_error

    cdef void propagate(self, double complex move, double per_scale, double phasor, double decay, bint is_stored) except *

cdef class PoseCovariance:
    cdef double next_sample, _scale_std, _track, _floor, _yaw_floor, _last_variance, _last_per_scale
    cdef double _excess_xx, _excess_xy, _excess_yy
    cdef double complex _origin, _last_position
    cdef DeadReckoning _estimator
    cdef list _moments

    cdef void sample(self, double rolled) except *
    cdef (double, double, double, double, double, double) _approximation(self) except *
    @cython.locals(moments=_PositionMoments, position='double complex', move='double complex')
    @cython.locals(estimated='double complex', skew='double complex', mean='double complex')
    cdef (double, double, double) _mean_square_error(self, bint is_stored) except *

cdef class _Interval:
    cdef readonly double dt, left, right, turn

cdef class TwistEstimator:
    cdef list _intervals
    cdef Py_ssize_t _newest
    cdef object _parameters, _warn, _pending
    cdef double _track, _quantization, _top_speed
    cdef long long _repeated_stamps

    @cython.locals(interval=_Interval)
    cpdef add(self, double dt, double left, double right, double turn)

cdef (double, double, double) _positive_part(double xx, double xy, double yy) except *
