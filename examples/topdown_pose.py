"""Top-down pose from COCO's own files, and the way back: python topdown_pose.py IMAGES PERSON_KEYPOINTS_JSON"""

import sys

import pixfeed as pf

source = pf.CocoPose(sys.argv[1], sys.argv[2])
train = pf.Loader(source, pf.recipes.topdown_pose(), batch_size=8, shuffle=True)
pf.show(train, "topdown_pose.png", nrow=4)

batch = next(iter(train))
# The loss of a network that predicts zeros.
loss = (batch["weights"][..., None, None] * batch["heatmaps"] ** 2).mean()
print(batch["image"].shape, batch["heatmaps"].shape, f"loss {loss:.4f}")

# COCO's results, with the targets standing in for a network's predictions.
results = []
for batch in pf.Loader(source, pf.recipes.topdown_pose(train=False), batch_size=8):
    joints = pf.to_source(pf.heatmap_peaks(batch["heatmaps"]), batch["transform"])
    joints[..., :2] -= 0.5  # COCO gives the numbers of pixels, and their centres are at the halves
    for image_id, person in zip(batch["image_id"].tolist(), joints, strict=True):
        keypoints = person.ravel().tolist()
        results.append({"image_id": image_id, "category_id": 1, "keypoints": keypoints, "score": 1.0})
print(len(results), "people")
