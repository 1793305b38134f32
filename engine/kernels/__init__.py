"""From torch code and formulas to machine code.

`trace` turns a rule into an `expression` graph, `native` compiles graphs, and `loop` is the numba
loop that `fused` drives them with.
"""
