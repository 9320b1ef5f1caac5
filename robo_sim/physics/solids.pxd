cimport cython
cimport robo_sim.core.libm as math
from robo_sim.core.planar cimport clamp, norm

cdef Py_ssize_t _LEAF_SIZE, _MARGIN_STEPS

cdef class Circle:
    cdef readonly double x, y, radius
    cdef public double max_step

@cython.final
cdef class Edge(Circle):
    cdef readonly double ax, ay, bx, by, normal_x, normal_y

    cdef void set_ends(self, double ax, double ay, double bx, double by) except *
    cpdef double distance_to(self, double x, double y) except? -1
    cpdef bint crosses(self, Edge other) except -1
    cdef bint _separates_ends(self, Edge other) except -1
    cdef double _side(self, double x, double y) except? -1

cdef class Node(Circle):
    cdef readonly object name
    cdef public list edges, children
    cdef public bint is_disc, is_stale, is_wide

    cdef bint is_last_nearer(self, double x, double y) except -1
    cdef void refresh(self) except *
    cpdef bint contains(self, double x, double y) except -1

cdef class Solid(Node):
    cdef readonly double yaw
    cdef readonly object shape
    cdef list _outline

    cpdef void move_to(self, double x, double y, double yaw) except *
    @cython.locals(side=Edge, edge=Edge)
    cdef void refresh(self) except *
    @cython.locals(edge=Edge)
    cpdef bint contains(self, double x, double y) except -1

cdef class Group(Node):
    cdef readonly list members

    cdef void refresh(self) except *  # uses objects

@cython.locals(node=Node, item=Circle, size=double)
cpdef Node build_tree(list items, name)
@cython.locals(item=Circle, left=double, right=double, bottom=double, top=double)
cdef void _enclose(Node node, list items) except *
