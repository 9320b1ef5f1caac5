cimport robo_sim.core.libm as math

cpdef double clamp(double value, double lowest, double highest) except? -1
cpdef double norm(double x, double y) except? -1
cpdef double wrap_angle(double angle) except? -1
cpdef (double, double) arc_displacement(double yaw, double distance, double turn) except *
cpdef (double, double) body_motion(double left, double right, double track) except *
cpdef (double, double) wheel_motion(double distance, double turn, double track) except *
