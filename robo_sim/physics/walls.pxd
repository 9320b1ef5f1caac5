from robo_sim.physics.grid cimport Grid
from robo_sim.physics.solids cimport Circle, Edge, Node, build_tree

cdef class Walls(Node):
    cdef readonly Grid grid
    cdef readonly Py_ssize_t edge_count
    cdef int _occupied

    cpdef bint contains(self, double x, double y) except -1

cdef class _Region(Node):
    cdef Walls _walls
    cdef tuple _bounds

    cdef void refresh(self) except *  # uses objects
