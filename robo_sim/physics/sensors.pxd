cimport cython
cimport robo_sim.core.libm as math
from robo_sim.physics.body cimport Body
from robo_sim.physics.motors cimport Motors
from robo_sim.physics.random_streams cimport NormalStream

cdef double _RESIDUAL_BIAS

cdef class PastState:
    cdef double left, right, turned, x, y, yaw

cdef class DelayLine:
    cdef readonly Py_ssize_t steps
    cdef Motors _motors
    cdef Body _body
    cdef list _states
    cdef Py_ssize_t _newest, _count

    @cython.locals(state=PastState)
    cdef void record(self) except *
    cdef PastState ago(self, Py_ssize_t steps)

cdef class Accelerometer:
    cdef double yaw, forward, leftward, _x, _y, _speed_x, _speed_y, _interval

    cdef void update(self, PastState state, double interval) except *

cdef class Sensors:
    cdef public bint hides_true_yaw
    cdef readonly double left_count, right_count, gyro_rate
    cdef DelayLine history
    cdef Body _body
    cdef NormalStream _noise
    cdef Accelerometer _accelerometer
    cdef bint _has_orientation
    cdef long long _last_stamp
    cdef double _steps_per_meter, _counts_per_step, _modulus
    cdef double _left_base, _right_base, _left_origin, _right_origin
    cdef double _unit_bias, _bias, _noise_density, _gyro_yaw, _last_turned

    cpdef void read(self, long long stamp) except *
    cpdef inertial(self)
    cdef (double, double) _encoder_steps(self, PastState state) except *
