from robo_sim.core.planar cimport arc_displacement, body_motion

ctypedef (double, double) HeadingError
ctypedef (double, double, double, double, double, double) Covariance

cdef class DeadReckoning:
    cdef readonly double x, y, yaw
    cdef bint _with_covariance
    cdef double _track, _wheel_variance, _scale_std
    cdef double _xx, _xy, _yy, _xt, _yt, _tt, _scale_x, _scale_y, _scale_t

    cpdef double move(self, double left, double right) except? -1
    cdef void _propagate_covariance(self, double left, double right, double dx, double dy, double turn) except *
    cdef void _add_wheel_error(self, double rolled, double x, double y, double t) except *
    cpdef HeadingError heading_error(self) except *
    cpdef Covariance covariance(self) except *
