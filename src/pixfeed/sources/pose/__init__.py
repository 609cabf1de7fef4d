"""People with keypoints, as OpenPose trains on them."""
