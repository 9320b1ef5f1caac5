cimport cython

cdef class Grid:
    cdef readonly object cells, origin
    cdef readonly double resolution
    cdef readonly bint is_maze
    cdef const unsigned char[:, :] _bytes
    cdef double _height, _width, _left, _bottom, _cos, _sin

    cpdef (double, double) to_local(self, double x, double y) except *
    cpdef (double, double) to_map(self, double column, double row) except *
    @cython.locals(row=Py_ssize_t, column=Py_ssize_t)
    cpdef int value_at(self, double x, double y) except -1
    cpdef double darkness_at(self, double x, double y) except? -1
