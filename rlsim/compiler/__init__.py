"""Compiles a method of a frozen attrs object, and all the plain Python that it reaches, into one native function.

`dependencies` follows the code and `layout` the data; together they make the cache's key. On a miss, Numba reads each
function's bytecode, `flow` follows it with the types at hand, and LLVM optimises the whole. `program` is the way in.
"""
