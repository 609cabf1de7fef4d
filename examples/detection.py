"""Train Mask R-CNN for a few steps, and write its boxes for COCO's evaluation: python detection.py IMAGES JSON"""

import itertools
import sys

import numpy as np
import torch
from torchvision.models import detection

import pixfeed as pf

SIDE = 128  # so that this runs on a CPU; 800 is usual

source = pf.Coco(sys.argv[1], sys.argv[2], crowds=False, classes="ids")
to_float = pf.ToDtype("float32", scale=True)
options = {"batch_size": 2, "ragged": "list", "to": "torch"}

steps = [pf.RandomShortestSize([SIDE - 32, SIDE]), pf.RandomHorizontalFlip(), to_float]
train = pf.Loader(source, steps, shuffle=True, group_by="aspect", fields=("image", "target"), **options)
backbone = detection.backbone_utils.resnet_fpn_backbone(backbone_name="resnet18", weights=None, trainable_layers=5)
few_boxes = {"box_batch_size_per_image": 8, "rpn_post_nms_top_n_test": 4, "box_score_thresh": 0}
model = detection.MaskRCNN(backbone, len(train.target_classes), min_size=SIDE, **few_boxes)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
for images, targets in itertools.islice(train, 2):
    loss = sum(model(images, targets).values())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"loss {loss.item():.2f}")

# `transform` takes the file's pixels to the model's input, so its inverse takes the boxes back.
model.eval()
results = []
fields = ("image", "image_id", "transform")
for images, image_ids, transforms in pf.Loader(source, [pf.Resize(SIDE), to_float], fields=fields, **options):
    with torch.no_grad():
        predictions = model(images)
    for image_id, transform, found in zip(image_ids.tolist(), transforms.numpy(), predictions, strict=True):
        back = np.linalg.inv(transform)
        corners = found["boxes"].numpy().reshape(-1, 2, 2) @ back[:2, :2].T + back[:2, 2]
        for (start, end), label, score in zip(corners, found["labels"].tolist(), found["scores"].tolist(), strict=True):
            bbox = np.round([*start, *(end - start)], 2).tolist()
            results.append({"image_id": image_id, "category_id": label, "bbox": bbox, "score": score})
print(len(results), "results, such as", results[0])
