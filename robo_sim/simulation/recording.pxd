cimport cython
cimport robo_sim.core.libm as math
from robo_sim.core.planar cimport norm
from robo_sim.physics.sensor_data cimport SensorData
from robo_sim.simulation.onboard cimport Onboard

cdef class RobotState:
    cdef public object parameters, scan, estimate, active_route, faults, twist
    cdef public SensorData sensor_data
    cdef public long long collisions, teleports
    cdef public double gap
    cdef (double, double, double) _truth, _belief
    cdef double _speed, _turn_rate

cdef class Snapshot:
    cdef readonly double time
    cdef readonly object robots, moving, specs, event_log
    cdef readonly object static "static_"  # in C it is a keyword

cdef class RobotRecord:
    cdef public object parameters, trackings, progress, first_missed
    cdef public list collisions
    cdef readonly double min_gap, odometry_error
    cdef public double x, y, yaw, lost_at
    cdef double _clearance, _clearance_time, _max_odometry_error
    cdef object _clearance_other, _rows

    cpdef update_summary(self, double time, Onboard onboard)
    cpdef void set_odometry_error(self, double time, double error) except *
    cpdef add_sample(self, double time, RobotState state, follower)

cdef class Recording:
    cdef public object scenario, interventions
    cdef public double time, frame_period
    cdef public dict robots
    cdef public list event_log, frames
    cdef bint _keeps_samples, _keeps_frames
    cdef double _next_frame_time
    cdef long long _incidents, _frame_bytes

    @cython.locals(record=RobotRecord, onboard=Onboard)
    cpdef bint add(self, double time, dict onboards) except -1  # uses objects
    cpdef add_frame(self, Snapshot frame)

@cython.locals(state=RobotState)
cpdef RobotState state_of(Onboard onboard, bint is_detailed=*)
@cython.locals(state=RobotState)
cdef _estimate_frame_bytes(Snapshot previous, Snapshot frame)
