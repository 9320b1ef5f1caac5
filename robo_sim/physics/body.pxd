from robo_sim.core.planar cimport arc_displacement, body_motion, wheel_motion
from robo_sim.physics.collisions cimport Bumper
from robo_sim.physics.solids cimport Solid

cdef class Body(Solid):
    cdef readonly Bumper bumper
    cdef readonly double travelled, turned, height
    cdef double _rate, _track, _distance, _turn

    cdef void move(self, double left, double right) except *
