"""From what steps decide to a table that a back end can run.

primitives       what a step can ask for
draft            collects those for many rows, as requests
planner          fuses a row's requests into operations, with `axes`, `warp_fusion` and `trimming`
table            the plan that results
operation_table  each operation's parameters, margin and kernels, which `operations/` defines

Other pictures take the same geometry by `layer_requests`, or by `scaling` if they have another size. Where samples are
joined, `folding` moves the later geometry into the pieces of a `collage`, and `splicing` cuts and joins their drafts.
"""
