"""Map boxes from the model's input back to the files, for COCO's evaluation: python detection.py IMAGES JSON"""

import sys

import numpy as np

import pixfeed as pf

source, results = pf.Coco(sys.argv[1], sys.argv[2]), []
fields = ("image", "image_id", "transform", "boxes", "box_labels")
for _images, ids, transforms, *predictions in pf.Loader(source, pf.Letterbox(640), batch_size=8, fields=fields):
    # The true boxes stand in for what a model would make of the images.
    for image_id, transform, boxes, labels in zip(ids.tolist(), transforms, *predictions, strict=True):
        back = np.linalg.inv(transform)
        for (start, stop), label in zip(boxes.reshape(-1, 2, 2) @ back[:2, :2].T + back[:2, 2], labels, strict=True):
            bbox = np.round([*start, *(stop - start)], 2).tolist()
            results.append({"image_id": image_id, "category_id": source.category_ids[label], "bbox": bbox, "score": 1})
print(len(results), "results, such as", results[0])
