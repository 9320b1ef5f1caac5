cimport cython
cimport robo_sim.core.libm as math
from robo_sim.physics.solids cimport Edge, Node

cdef double _OVERLAP, _EDGE_ON

@cython.final
cdef class RayCaster:
    cdef readonly Py_ssize_t count
    cdef readonly bint is_inside
    cdef object array
    cdef Node _owner
    cdef Py_ssize_t _first, _last
    cdef double spacing, _last_angle, _buckets_per_angle, _x, _y, _cos, _sin, _reach
    cdef double[::1] _beam_x, _beam_y, _angles, _nearness, ranges
    cdef int[::1] _first_in_bucket
    cdef long long[::1] _spans

    @cython.locals(buffer='double[::1]', beam=Py_ssize_t)
    cdef void cast(self, Node tree, Node owner, double x, double y, double first_beam, double reach) except *
    cdef void _visit(self, Node node) except *
    cdef inline bint _is_hidden(self, double distance) except -1
    @cython.locals(edge=Edge, end=Py_ssize_t, at=Py_ssize_t, beam=Py_ssize_t, nearness=double)
    cdef inline void _paint_edges(self, list edges) except *
    cdef _reserve_spans(self, Py_ssize_t count)
    @cython.locals(along=double, aside=double)
    cdef void _paint_disc(self, double x, double y, double radius) except *
    cdef inline bint _find_span(self, double from_x, double from_y, double to_x, double to_y) except -1
    @cython.locals(bucket=Py_ssize_t, beam=Py_ssize_t)
    cdef inline Py_ssize_t _first_beam_from(self, double angle) except -1

cdef inline double _pseudo_angle(double x, double y) except -1
