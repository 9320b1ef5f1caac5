cimport robo_sim.core.libm as math
from robo_sim.core.clock cimport SimClock
from robo_sim.physics.body cimport Body
from robo_sim.physics.lidar cimport Lidar
from robo_sim.physics.motors cimport Motors
from robo_sim.physics.sensors cimport Sensors
from robo_sim.physics.slip cimport Traction

cdef class SimulatedRobot:
    cdef readonly object name, parameters
    cdef readonly Motors motors
    cdef readonly Body body
    cdef readonly Sensors sensors
    cdef readonly Lidar lidar
    cdef public Traction traction
    cdef public bint is_scanning
    cdef public list command_log
    cdef readonly dict failed
    cdef readonly bint has_scan, has_imu, has_encoders
    cdef readonly long long teleports
    cdef object _surroundings, _commands
    cdef SimClock _clock
    cdef double _command_step, _timeout_step, _command_delay, _command_timeout

    cpdef void command(self, double speed, double turn_rate) except *
    cpdef set_duty(self, double left, double right, double timeout=*)
    cpdef queue(self, tuple command)
    cdef void step(self) except *
    cdef _take_command(self, long long step)
