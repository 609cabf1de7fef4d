"""A tiny, sound data set of each layout that has text or an archive to parse, as its files' contents by their names."""

import io
import json
import tarfile
import zipfile

import numpy as np
from helpers import JPEG, encode
from pycocotools import mask as rle

HEIGHT, WIDTH = 40, 80  # of JPEG
MASK = np.pad(np.ones((10, 20), np.uint8, order="F"), ((5, 25), (10, 50)))
GREY_MASK = encode(MASK, "PNG")
COLOUR_MASK = encode(MASK[..., None] * np.array([128, 64, 0], np.uint8), "PNG")
POLYGON = [5, 5, 30, 6.5, 20, 30]
KEYPOINTS = [10, 10, 2, 20, 12, 1]


def images(folder, names="ab", suffix="jpg", content=JPEG):
    return {f"{folder}/{name}.{suffix}": content for name in names}


def coco():
    outlines = [
        [POLYGON],
        {"size": [HEIGHT, WIDTH], "counts": rle.encode(np.asfortranarray(MASK))["counts"].decode()},
        {"size": [HEIGHT, WIDTH], "counts": [90, 10, HEIGHT * WIDTH - 100]},
    ]
    shared = {"category_id": 3, "bbox": [5, 5, 25, 25], "area": 300, "keypoints": KEYPOINTS}
    annotations = [
        {"id": number, "image_id": number % 2, "iscrowd": number // 2, "segmentation": outline, **shared}
        for number, outline in enumerate(outlines)
    ]
    listed = [{"id": number, "file_name": f"{number}.jpg", "height": HEIGHT, "width": WIDTH} for number in range(2)]
    person = {"id": 3, "name": "person", "keypoints": ["left_eye", "right_eye"], "skeleton": [[1, 2]]}
    text = json.dumps({"images": listed, "annotations": annotations, "categories": [person, {"id": 4, "name": "dog"}]})
    return images("train", "01") | {f"annotations/instances_{split}.json": text for split in ("train", "val")}


VOC_XML = f"""<annotation><size><width>{WIDTH}</width><height>{HEIGHT}</height></size>
<object><name>dog</name><difficult>0</difficult>
<bndbox><xmin>4</xmin><ymin>5</ymin><xmax>30</xmax><ymax>20</ymax></bndbox></object></annotation>"""
DOTA_TEXT = "gsd:0.1\n5 5 30 6 29 20 4 19 ship 0\n40 5 60 5 60 20 40 20 small-vehicle 1\n"

ANNOTATED = {
    "coco": coco(),
    "voc": images("JPEGImages")
    | images("Annotations", suffix="xml", content=VOC_XML)
    | {"ImageSets/Main/train.txt": "a\nb\n"},
    "dota": images("train/images") | images("train/labelTxt", suffix="txt", content=DOTA_TEXT),
    "yolo_poses": images("images/train")
    | images("labels/train", suffix="txt", content="0 .5 .5 .2 .2 .4 .4 2 .6 .5 1\n")
    | {"data.yaml": "train: images/train\nkpt_shape: [2, 3]\nflip_idx: [1, 0]\nnames: {0: person}\n"},
    "darknet": images("obj")
    | images("obj", suffix="txt", content="1 .5 .5 .2 .2\n")
    | {"obj.names": "cat\ndog\n", "train.txt": "obj/a.jpg\nobj/b.jpg\n"},
}

_TABLES = {
    "labels.csv": "image,label,split\na.jpg,cat,train\nb.jpg,dog,train\n",
    "vectors.tsv": "id\tx\ty\na\t0\t1\nb\t1\t-1\n",
    "tags.csv": 'image;tags\na.jpg;"x|y"\nb.jpg;y\n',
    "boxes.csv": "file,width,height,class,xmin,ymin,xmax,ymax\na.jpg,80,40,cat,1,2,30,20\nb.jpg,80,40,dog,5,5,9,9\n",
    "cells.csv": 'image_id,bbox\na,"[1, 2, 30, 20]"\nb,"[50, 5, 9, 9]"\n',
    "runs.csv": "ImageId_ClassId,EncodedPixels\na.jpg_1,3 2 43 4\nb.jpg_2,100 7 140 7\nb.jpg_1,\n",
    "list.txt": "a.jpg 0\nb.jpg 1\n",
    "metadata.jsonl": "".join(
        json.dumps({"file_name": name, "text": "hi", "objects": {"bbox": [[50, 5, 9, 9]], "category": [1]}}) + "\n"
        for name in ("a.jpg", "b.jpg")
    ),
}
TABLES = {name: images("train") | {f"train{name[name.index('.') :]}": text} for name, text in _TABLES.items()}

_LABEL_MAPS = {
    "labelmap.txt": "background:0,0,0::\nroad:128,64,0::\n",
    "label_colors.txt": "0 0 0\tVoid\n128 64 0\tRoad\n",
    "class_dict.csv": "name,r,g,b\nsky,0,0,0\nroad,128,64,0\n",
    "_classes.csv": "Pixel Value, Class\n0, sky\n1, road\n",
    "dataset_meta.json": '{"label_map": {"0": "sky", "1": "road"}, "segmentation_colors": [[0, 0, 0], [128, 64, 0]]}',
}
MASKED = {
    name: images("train/images")
    | images("train/masks", suffix="png", content=GREY_MASK if name == "_classes.csv" else COLOUR_MASK)
    | {name: text}
    for name, text in _LABEL_MAPS.items()
}

DOWNLOADS = {
    "cub": images("images/x")
    | {"images.txt": "1 x/a.jpg\n2 x/b.jpg\n", "image_class_labels.txt": "1 1\n2 1\n"}
    | {"train_test_split.txt": "1 1\n2 1\n"},
    "celeba": images("img_align_celeba")
    | {
        "list_eval_partition.txt": "a.jpg 0\nb.jpg 0\n",
        "list_attr_celeba.txt": "2\nBald Hat\na.jpg 1 -1\nb.jpg -1 1\n",
    },
    "tiny_imagenet": images("train/x/images")
    | images("val/images")
    | {"val/val_annotations.txt": "a.jpg\tx\t0\nb.jpg\tx\t0\n"},
    "food": images("images/x") | images("images/y") | {"meta/train.txt": "x/a\ny/a\n", "meta/test.txt": "x/b\ny/b\n"},
    "pets": images("images", ["Cat_1", "dog_1"])
    | images("annotations/trimaps", ["Cat_1", "dog_1"], "png", GREY_MASK)
    | {"annotations/trainval.txt": "Cat_1 1 1 1\ndog_1 2 2 1\n", "annotations/test.txt": "Cat_1 1 1 1\n"},
}

PARQUET_ROWS = [
    {
        "label": label,
        "tags": [0, 1],
        "objects": {"bbox": [[50, 5, 9, 9]], "category": [1], "segmentation": [[POLYGON]], "keypoints": [KEYPOINTS]},
    }
    for label in range(2)
]
_CLASS_LABEL = {"_type": "ClassLabel", "names": ["cat", "dog"]}
PARQUET_FEATURES = {
    "image": {"_type": "Image"},
    "label": _CLASS_LABEL,
    "objects": {"feature": {"category": _CLASS_LABEL}},
}


def tar(members, format=tarfile.PAX_FORMAT):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=format) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        end = file.tell() + 2 * tarfile.BLOCKSIZE
    return file.getvalue()[:end]  # without the padding, in which a change would mean nothing


def zipped(members, compression):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, compression)
    return file.getvalue()
