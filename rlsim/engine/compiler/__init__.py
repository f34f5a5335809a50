"""Compiles a method of a frozen attrs object, and all the plain Python that it reaches, into one native function.

`reach` follows the code and `layout` the data; together they make the cache's key. Only on a miss do `routines`,
`structs` and `primitives` teach Numba about them. `program` is the way in.
"""
