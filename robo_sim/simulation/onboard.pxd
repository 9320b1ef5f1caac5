cimport robo_sim.core.libm as math
from robo_sim.core.odometry.odometry cimport Odometry
from robo_sim.physics.robot cimport SimulatedRobot
from robo_sim.physics.sensor_data cimport LidarScan, SensorData

cdef class Onboard:
    cdef readonly SimulatedRobot robot
    cdef readonly Odometry odometry
    cdef public object external_odometry, follower, active_route
    cdef readonly LidarScan scan
    cdef readonly bint has_covariance, has_reading, has_gyro, is_synchronized
    cdef readonly double left_count, right_count, dt, speed, turn_rate
    cdef bint _has_new_scan, _was_failing
    cdef long long _stamp, _read_at, _working_since
    cdef double _wrap_distance, _left_rolled, _right_rolled

    cpdef SensorData sensor_data(self)
    cpdef void read_sensors(self, long long stamp) except *
    cpdef void send_command(self, double speed, double turn_rate) except *
    cpdef run_controller(self)
    cdef _check_aliasing(self)
