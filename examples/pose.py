"""OpenPose's training batches from COCO's own files: python pose.py IMAGES PERSON_KEYPOINTS_JSON"""

import sys

import pixfeed as pf

source = pf.CocoPose(sys.argv[1], sys.argv[2])
loader = pf.Loader(source, pf.recipes.openpose(), batch_size=8, shuffle=True)
pf.show(loader, "pose.png", nrow=4)

batch = next(iter(loader))
limb_weights, joint_weights = batch["weights"][:, :38], batch["weights"][:, 38:]
# The loss of a network that predicts zeros.
loss = ((limb_weights * batch["pafs"]) ** 2).mean() + ((joint_weights * batch["heatmaps"]) ** 2).mean()
print(batch["image"].shape, batch["heatmaps"].shape, batch["pafs"].shape, f"loss {loss:.3f}")
