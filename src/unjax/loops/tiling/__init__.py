"""Takes a tile of rows, or of a batch, through many equations while it is in the cache.

    h = gelu(x @ u); y = h @ v   ->   on threads, for each tile: y[tile] = gelu(x[tile] @ u) @ v

It works on the IR, so a tile passes through products, routines and whole loops alike.
"""
