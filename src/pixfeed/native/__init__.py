"""The small systems language that the kernels are written in: pointers, structs and vectors on top of Numba.

A kernel looks like Python but behaves like C: it has no objects, allocates nothing, raises nothing and checks no
bounds. In return it runs without the GIL, and compiles far sooner than code that uses Numba's arrays.

    compiler      `@routine` and `@helper`, which make a function into a kernel; start here
    memory        `Pointer` and `Struct`
    vector        SIMD values and their operations, which are built from `vector_code`
    bits          operations on single integers
    functions     rounding, log2 and exp2 of vectors
    moves         transposing and copying rows
    picture       how kernels see an image, and the statuses that they return
    instruction   how operations like those above are defined, straight in LLVM
    lowering      from Python to LLVM's code, with `builtins` for `min`, `max`, `int` and tuples
    machine_code  from that to an object file, and from that into memory
    disk_cache    keeps object files from one run to the next
"""
