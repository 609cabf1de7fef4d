"""Caffe's databases, written from their layout. It shares no code with pixfeed."""

import math
import struct

import lmdb
import numpy as np
from pycocotools.coco import COCO


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def datum(planes, label=0, packed=False):
    head = b"".join(bytes([tag]) + varint(side) for tag, side in zip(b"\x08\x10\x18", planes.shape, strict=True))
    if planes.dtype == np.uint8 or packed:
        return (
            head + (b"\x32" if packed else b"\x22") + varint(planes.nbytes) + planes.tobytes() + b"\x28" + varint(label)
        )
    return head + b"\x28" + varint(label) + b"".join(b"\x35" + struct.pack("<f", value) for value in planes.flat)


def encoded_datum(file, label=0):
    return b"\x22" + varint(len(file)) + file + b"\x28" + varint(label) + b"\x38\x01"


def write_database(path, values):
    with lmdb.open(str(path), map_size=1 << 30, lock=False) as environment, environment.begin(write=True) as writing:
        for number, value in enumerate(values):
            writing.put(b"%07d" % number, value)
    return path


def pose_planes(image, people, masks=(), name="COCO"):
    """`people` are (centre, scale, (J, 3) joints with the database's codes), the primary person first."""
    height, width = image.shape[:2]
    planes = np.zeros((4 + len(masks), height, max(width, 68)), np.uint8)
    planes[:3] = 128
    planes[:3, :, :width] = image.transpose(2, 0, 1)[::-1]
    for plane, mask in zip(planes[4:], masks, strict=True):
        plane[:, :width] = mask
    (centre, scale, joints), *others = people

    def floats(values):
        return np.asarray(values, "<f4").tobytes()

    rows = [name.encode(), floats([height, width]), bytes([0, len(others), 1]) + floats([5, 7, 100])]
    rows += [floats(centre), floats(scale), *map(floats, np.transpose(joints))]
    if others:
        rows += [floats(other[0]) for other in others] + [floats([other[1] for other in others])]
        rows += [floats(values) for other in others for values in np.transpose(other[2])]
    for number, row in enumerate(rows):
        planes[3, number, : len(row)] = list(row)
    return planes


def coco_records(annotations, read_image):
    coco = COCO(annotations)
    for entry in coco.dataset["images"]:
        everyone = coco.imgToAnns[entry["id"]]
        anyone = missed = np.zeros((entry["height"], entry["width"]), bool)
        people = {}
        for person in everyone:
            mask = coco.annToMask(person) > 0
            missed = missed | (mask & ~anyone if person["iscrowd"] else mask & (person["num_keypoints"] == 0))
            anyone = anyone | mask
            (x, y, width, height), joints = person["bbox"], np.reshape(person["keypoints"], (17, 3)).astype(float)
            joints[:, 2] = np.array([2, 0, 1])[joints[:, 2].astype(int)]
            if person["num_keypoints"]:
                people[person["id"]] = (x + width / 2, y + height / 2), height / 368, joints
        primaries = []
        for person in everyone:
            if person["num_keypoints"] >= 5 and person["area"] >= 1024:
                own = people[person["id"]]
                if all(math.dist(own[0], people[p["id"]][0]) >= 0.3 * max(p["bbox"][2:]) for p in primaries):
                    primaries.append(person)
                    others = [other for other in people.values() if other is not own]
                    yield datum(
                        pose_planes(read_image(entry["file_name"]), [own, *others], [255 * ~missed, 255 * anyone])
                    )
