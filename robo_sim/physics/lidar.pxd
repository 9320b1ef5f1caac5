cimport cython
cimport robo_sim.core.libm as math
from robo_sim.core.clock cimport SimClock
from robo_sim.physics.body cimport Body
from robo_sim.physics.raycast cimport RayCaster
from robo_sim.physics.sensor_data cimport LidarScan
from robo_sim.physics.sensors cimport DelayLine
from robo_sim.physics.solids cimport Node

cdef class Lidar:
    cdef readonly object layout
    cdef DelayLine history
    cdef Body _body
    cdef SimClock _clock
    cdef RayCaster _caster
    cdef Node _tree
    cdef object _parameters, _seed
    cdef dict _generators
    cdef Py_ssize_t _spread
    cdef double _rate, _last_due, _mount_x, _mount_y, _mount_yaw, _angle_min, _sweep_steps
    cdef double _range_min, _range_max, _reach, _too_far, _too_near, _noise_std, _dropout

    cpdef bint is_due(self) except -1
    cpdef measure(self)
    cpdef LidarScan sweep(self, bint noisy=*)
    cpdef scan(self, double x, double y, double yaw)
    @cython.locals(rows='double[:, ::1]', given='double[:, ::1]', row=Py_ssize_t)
    cpdef scan_each(self, poses)
    cdef void _scan_into(self, double[:, ::1] rows, Py_ssize_t row, double x, double y, double yaw) except *
    cdef void _cast(self, RayCaster caster, double x, double y, double yaw) except *
    cdef void _cast_while_moving(self, RayCaster fan, RayCaster ray) except *
    cdef (double, double, double) _origin(self, double x, double y, double yaw) except *
    @cython.locals(whole=Py_ssize_t)
    cdef (double, double, double) _past_origin(self, double steps) except *
    @cython.locals(ranges='double[::1]', beam=Py_ssize_t, found=double)
    cdef void _apply_limits(self, RayCaster caster) except *
