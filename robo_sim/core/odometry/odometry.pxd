cimport robo_sim.core.libm as math
from robo_sim.core.odometry.covariance cimport PoseCovariance, TwistEstimator
from robo_sim.core.odometry.dead_reckoning cimport DeadReckoning
from robo_sim.core.odometry.gyro_fusion cimport GyroFusion
from robo_sim.core.odometry.wheel_counter cimport WheelCounter

cdef class Odometry:
    cdef readonly GyroFusion fusion
    cdef readonly DeadReckoning estimator
    cdef readonly double travelled, rolled
    cdef WheelCounter _counter
    cdef PoseCovariance _covariance
    cdef TwistEstimator _twist
    cdef double _gyro_scale, _gyro_noise
    cdef bint _gyro_was_used

    cpdef void update_counts(self, long long stamp, double left, double right, double gyro_rate) except *
    cpdef void move(self, double dt, double left, double right, double gyro_rate) except *
