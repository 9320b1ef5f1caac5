cimport cython
cimport robo_sim.core.libm as math
from robo_sim.core.planar cimport norm
from robo_sim.physics.solids cimport Edge, Node, Solid

cdef class DistanceQuery:
    cdef readonly Node others
    cdef readonly object nearest
    cdef Node _owner
    cdef Solid _probe
    cdef double _gap
    cdef bint _checks_overlap

    cpdef double gap(self, double x, double y, double yaw, double limit) except? -1
    @cython.locals(edge=Edge, gap=double)
    cdef void _search(self, Node node) except *
    @cython.locals(side=Edge, distance=double)
    cdef double _distance_to_point(self, double x, double y) except? -1
    @cython.locals(side=Edge, distance=double)
    cdef double _distance_to_edge(self, Edge edge) except? -1
    @cython.locals(edge=Edge, side=Edge)
    cdef bint _overlaps(self, Node node) except -1
