"""How the job code is compiled."""

from numba.extending import register_jitable

#: For a function that only compiled code calls. `njit` would compile it anew for each
#: constant that it is given, and add a wrapper for Python; that takes several times as long.
inner = register_jitable(no_cfunc_wrapper=True)
