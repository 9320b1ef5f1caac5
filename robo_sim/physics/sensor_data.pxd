cdef class LidarScan:
    cdef public object layout, ranges, moved
    cdef double _x, _y, _yaw

cdef class SensorData:
    cdef readonly long long stamp
    cdef readonly double left, right, rate
    cdef readonly bint is_synchronized
    cdef readonly object scan, inertial
