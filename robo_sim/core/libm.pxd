# Stands in for `math` in compiled modules. What is not listed still comes from Python's module.
cdef extern from "<math.h>" nogil:
    double inf "((double)INFINITY)"
    double nan "((double)NAN)"
    double pi "3.141592653589793"
    double tau "6.283185307179586"
    double atan2(double, double)
    double copysign(double, double)
    double cos(double)
    double exp(double)
    double floor(double)  # a double, which can't overflow
    bint isfinite(double)
    bint isnan(double)
    double log(double)
    double remainder(double, double)
    long long round "llrint"(double)  # the built-in, for `from ... cimport round`
    double sin(double)
    double sqrt(double)
