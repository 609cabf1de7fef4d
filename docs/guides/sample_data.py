"""Write the small data sets that the guides read, into the folder `sample`: python sample_data.py

The four photos come with scikit-image. The portrait of Eileen Collins is NASA's and the rocket is SpaceX's, both in the
public domain. The cat is Stefan van der Walt's and the cup Rachel Michetti's, both under CC0. The outlines and joints
are model-labelled.
"""

import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from skimage import data

COPIES = 8  # of each photo, so that there is more than one batch
CLASSES = ["background", "person", "cat", "cup", "rocket", "helmet", "spoon"]

# Each photo's objects, as a class and an outline of x, y, x, y and so on. The first is the photo's own class.
# fmt: off
OBJECTS = {
    "astronaut": [
        ("person", [225, 15, 275, 28, 302, 75, 292, 120, 262, 150, 262, 176, 305, 212, 345, 260, 364, 345, 305, 390,
                    278, 460, 280, 512, 45, 512, 22, 440, 22, 350, 50, 260, 112, 200, 120, 165, 180, 148, 180, 128,
                    155, 95, 160, 50, 190, 25]),
        ("helmet", [400, 343, 455, 362, 495, 410, 512, 470, 512, 512, 280, 512, 280, 450, 305, 390, 350, 352]),
        ("rocket", [415, 0, 436, 25, 454, 55, 458, 200, 462, 285, 376, 288, 354, 205, 378, 180, 380, 50, 395, 25]),
    ],
    "chelsea": [("cat", [35, 0, 395, 0, 365, 70, 360, 160, 335, 235, 350, 300, 0, 300, 0, 140, 30, 90])],
    "coffee": [
        ("cup", [285, 17, 360, 35, 408, 95, 400, 170, 365, 225, 300, 258, 255, 255, 235, 305, 197, 295, 205, 225,
                 180, 165, 173, 100, 210, 40]),
        ("spoon", [410, 66, 424, 72, 412, 130, 385, 235, 406, 275, 395, 310, 360, 324, 326, 290, 335, 255, 370, 220,
                   403, 150, 402, 80]),
    ],
    "rocket": [("rocket", [322, 128, 333, 148, 335, 407, 310, 407, 311, 148])],
}
# fmt: on
# The portrait's nose, eyes, ears, shoulders and right elbow, by their numbers in COCO's order.
JOINTS = {0: (224, 126), 1: (247, 103), 2: (203, 101), 3: (275, 122), 4: (178, 118), 5: (325, 265), 6: (90, 255)}
JOINTS |= {8: (50, 440)}


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=92)


def annotation(name, outline):
    """An object in COCO's form, without its ids."""
    points = np.reshape(outline, (-1, 2))
    corner = points.min(axis=0)
    extent = points.max(axis=0) - corner
    keypoints = np.zeros((17, 3), int)
    if name == "person":
        keypoints[list(JOINTS)] = [(x, y, 2) for x, y in JOINTS.values()]
    return {
        "category_id": CLASSES.index(name),
        "bbox": [*corner.tolist(), *extent.tolist()],
        "area": int(extent.prod()),
        "iscrowd": 0,
        "segmentation": [outline],
        "keypoints": keypoints.ravel().tolist(),
    }


def write_coco(path, images, annotations, class_names):
    categories = [{"id": CLASSES.index(name), "name": name} for name in class_names]
    ids = {category["id"] for category in categories}
    kept = [one | {"id": number} for number, one in enumerate(annotations) if one["category_id"] in ids]
    path.write_text(json.dumps({"images": images, "annotations": kept, "categories": categories}))


def write_sample_data(root):
    images = []
    annotations = []
    for photo_name, objects in OBJECTS.items():
        photo = Image.fromarray(getattr(data, photo_name)())
        mask = Image.new("L", photo.size)
        for name, outline in objects:
            ImageDraw.Draw(mask).polygon(outline, CLASSES.index(name))
        for copy in range(COPIES):
            stem = f"{photo_name}-{copy}"
            split = "train" if copy else "val"
            save(photo, root / f"photos/{split}/{objects[0][0]}/{stem}.jpg")
            save(photo, root / f"images/{stem}.jpg")
            save(mask, root / f"masks/{stem}.png")
            save(photo.crop((0, 0, photo.width // 4 * 4, photo.height // 4 * 4)).reduce(4), root / f"small/{stem}.png")
            annotations += [annotation(*one) | {"image_id": len(images)} for one in objects]
            images.append({"id": len(images), "file_name": f"{stem}.jpg", "width": photo.width, "height": photo.height})
    without_joints = [{key: one[key] for key in one if key != "keypoints"} for one in annotations]
    write_coco(root / "instances.json", images, without_joints, CLASSES[1:])
    write_coco(root / "people.json", images, annotations, ["person"])


if __name__ == "__main__":
    write_sample_data(Path("sample"))
