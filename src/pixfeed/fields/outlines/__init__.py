"""Objects' outlines, which the field `polygons` holds. Boxes, instance masks and oriented boxes are made from them.

paths       how one array of points holds any outline; start here. `points` is the same for kernels
column      some samples' outlines, as sources give them
runs        COCO's run lengths, whose outline `tracing` finds
moved       outlines after the steps, by the kernels in `moving` and `clipping`
drawing     masks
rectangles  oriented boxes
"""
