"""Standard pipelines. Each function returns a plain list of steps, which can be changed like any other list."""

from pixfeed.steps.barriers.mosaic import Mosaic
from pixfeed.steps.barriers.overlay import CopyPaste, MixUpObjects
from pixfeed.steps.base import Step
from pixfeed.steps.choice import RandomApply
from pixfeed.steps.colour import ColorJitter, RandomGrayscale, RandomSolarize
from pixfeed.steps.constants import CIFAR10_MEAN, CIFAR10_STD, IMAGENET_MEAN, IMAGENET_STD
from pixfeed.steps.crop import CenterCrop, RandomCrop
from pixfeed.steps.detection import MaskStride
from pixfeed.steps.filters import GaussianBlur
from pixfeed.steps.flip import RandomHorizontalFlip, RandomVerticalFlip
from pixfeed.steps.options import Range, Size, probability
from pixfeed.steps.pose import PersonCrop, PoseTargets
from pixfeed.steps.resize import RandomResizedCrop, Resize
from pixfeed.steps.topdown import JointHeatmaps, TopDownCrop
from pixfeed.steps.values import Normalize, ToDtype
from pixfeed.steps.views import Views
from pixfeed.steps.yolo import DropSlivers, Letterbox, LetterboxToStride, YoloHsv, YoloWarp
from pixfeed.support.arguments import whole

_MOST_LOCAL_VIEWS = 256


def cifar() -> list[Step]:
    """Return CIFAR's training steps: a 32-pixel crop from the image padded by 4, a flip, and CIFAR-10's statistics.

    >>> image = pf.Pipeline(pf.recipes.cifar())(np.zeros((32, 32, 3), np.uint8))
    >>> image.shape, image.dtype.name
    ((32, 32, 3), 'float32')
    """
    return [RandomCrop(32, padding=4), RandomHorizontalFlip(), Normalize(CIFAR10_MEAN, CIFAR10_STD)]


def imagenet_train(size: int = 224) -> list[Step]:
    """Return ImageNet's training steps: a random resized crop, a flip, and ImageNet's statistics.

    Args:
        size: The side of the square result, in pixels.

    >>> pf.Pipeline(pf.recipes.imagenet_train(160))(np.zeros((375, 500, 3), np.uint8)).shape
    (160, 160, 3)
    """
    return [RandomResizedCrop(size), RandomHorizontalFlip(), Normalize(IMAGENET_MEAN, IMAGENET_STD)]


def imagenet_eval(size: int = 224) -> list[Step]:
    """Return ImageNet's evaluation steps: a resize, the centre crop, and ImageNet's statistics.

    Args:
        size: The side of the square result, in pixels. The short side is first resized to 256 for 224, and in
            proportion for other sizes.

    >>> print(*pf.recipes.imagenet_eval()[:2])
    Resize(size=256) CenterCrop(size=(224, 224))
    """
    short_side = round(whole("size", size) * 256 / 224)
    return [Resize(short_side), CenterCrop(size), Normalize(IMAGENET_MEAN, IMAGENET_STD)]


def gan(size: int = 64, antialias: bool = True) -> list[Step]:
    """Return the usual input of a GAN: the centre square, resized, as float32 from -1 to 1.

    Args:
        size: The side of the square result, in pixels. The short side is resized to it, and the long side is cropped.
        antialias: Whether the resize antialiases, as Pillow's does. False resizes as OpenCV and MindSpore do.

    >>> image = pf.Pipeline(pf.recipes.gan())(np.zeros((218, 178, 3), np.uint8))
    >>> image.shape, float(image.min())
    ((64, 64, 3), -1.0)
    """
    return [Resize(size, antialias=antialias), CenterCrop(size), Normalize(mean=0.5, std=0.5)]


def _dino_view(size: int, scale: tuple[float, float], blur_chance: float, solarize_chance: float = 0) -> list[Step]:
    """Return the steps of one of DINO's views, whose crop has a share of the image's area from `scale`."""
    steps: list[Step] = [
        RandomResizedCrop(size, scale, interpolation="bicubic"),
        RandomHorizontalFlip(),
        RandomApply([ColorJitter(brightness=0.4, contrast=0.4, saturation=0.2, hue=0.1)], p=0.8),
        RandomGrayscale(p=0.2),
        RandomApply([GaussianBlur(9, sigma=(0.1, 2))], p=blur_chance),
    ]
    if solarize_chance:
        steps.append(RandomSolarize(128, p=solarize_chance))
    steps.append(Normalize(IMAGENET_MEAN, IMAGENET_STD))
    return steps


def dino(size: int = 224, local_size: int = 96, local_views: int = 8) -> list[Step]:
    """Return DINO's views: two large crops and several small ones, each with its own colour changes and blur.

    Args:
        size: The side of the two large views, in pixels. Their crops cover 40% to 100% of the image.
        local_size: The side of the small views, in pixels. Their crops cover 5% to 40% of it.
        local_views: The number of small views, from 0 to 256.

    >>> views = pf.Pipeline(pf.recipes.dino(local_views=2))(np.zeros((375, 500, 3), np.uint8))
    >>> [view.shape for view in views]
    [(224, 224, 3), (224, 224, 3), (96, 96, 3), (96, 96, 3)]
    """
    local_view = _dino_view(local_size, scale=(0.05, 0.4), blur_chance=0.5)
    count = whole("local_views", local_views, least=0, most=_MOST_LOCAL_VIEWS)
    views = [
        _dino_view(size, scale=(0.4, 1), blur_chance=1),
        _dino_view(size, scale=(0.4, 1), blur_chance=0.1, solarize_chance=0.2),
    ]
    views += [local_view] * count
    return [Views(*views)]


def topdown_pose(size: Size = (256, 192), train: bool = True) -> list[Step]:
    """Return HRNet's steps: a crop round one person's box, a flip, ImageNet's statistics, and `JointHeatmaps`.

    A `Loader` with these steps gives a sample for each person who has a labelled joint.

    Args:
        size: The crop's (height, width) in pixels, or one number for a square. The heatmaps have a cell for every 4.
        train: Whether to augment, by scale, turn, half-body crops and a flip. Without it the crop is the person's box,
            widened to the crop's shape and by a quarter.

    >>> keypoints = np.full((1, 17, 3), (50, 50, 2))  # one person's x, y and visibility, in COCO's order
    >>> sample = {"image": np.zeros((100, 100, 3), np.uint8), "boxes": [[30, 10, 70, 90]], "keypoints": keypoints}
    >>> sample = pf.Pipeline(pf.recipes.topdown_pose())(sample)
    >>> sample["image"].shape, sample["heatmaps"].shape, sample["weights"].shape
    ((256, 192, 3), (17, 64, 48), (17,))
    """
    geometry: list[Step]
    if train:
        geometry = [TopDownCrop(size), RandomHorizontalFlip()]
    else:
        geometry = [TopDownCrop(size, scale=0, degrees=0, half_body=0)]
    return [*geometry, Normalize(IMAGENET_MEAN, IMAGENET_STD), JointHeatmaps()]


def openpose(size: int = 368, rules: str = "paper", form: str = "paf", train: bool = True) -> list[Step]:
    """Return OpenPose's steps: a crop round the primary person, a flip, `(value - 128) / 256`, and `PoseTargets`.

    Args:
        size: The side of the square crop, in pixels. The maps have a cell for every 8 of them.
        rules: "paper" draws the maps as the paper describes them. "caffe" draws them as the original code did, adds
            its `label` blob, and makes the image BGR.
        form: "paf" draws `heatmaps`, `pafs` and `weights`. "cpm" draws `heatmaps`, `primary_heatmaps` and a
            `center_map`.
        train: Whether to augment. Without it the crop is centred and upright, at one scale, and never flipped.

    >>> keypoints = np.full((1, 17, 3), (50, 50, 2))  # one person's x, y and visibility, in COCO's order
    >>> sample = {"image": np.zeros((100, 100, 3), np.uint8), "boxes": [[30, 10, 70, 90]], "keypoints": keypoints}
    >>> sample = pf.Pipeline(pf.recipes.openpose(train=False))(sample)
    >>> sample["image"].shape, sample["heatmaps"].shape, sample["pafs"].shape
    ((368, 368, 3), (19, 46, 46), (38, 46, 46))
    """
    geometry: list[Step]
    if train:
        geometry = [PersonCrop(size), RandomHorizontalFlip()]
    else:
        geometry = [PersonCrop(size, scale=(1, 1), degrees=0, jitter=0)]
    return [*geometry, Normalize(mean=128 / 255, std=256 / 255), PoseTargets(rules=rules, form=form)]


def yolo(
    size: int = 640,
    mosaic: bool | float = True,
    mask_stride: int = 4,
    *,
    degrees: Range = 0,
    translate: float = 0.1,
    scale: Range = 0.5,
    shear: Range = 0,
    perspective: float = 0,
    flip: float = 0.5,
    vertical_flip: float = 0,
    hsv: tuple[float, float, float] = (0.015, 0.7, 0.4),
    mixup: float = 0,
    copy_paste: float = 0,
) -> list[Step]:
    """Return YOLO's training steps: a mosaic, a random scale and shift, a flip and a change of colour, as uint8.

    Args:
        size: The side of the square result, in pixels. Each image's long side is first resized to it.
        mosaic: Whether each sample is a mosaic of four images, or the probability that it is.
        mask_stride: How many of the image's pixels one cell of the `instance_masks` covers, along each side.
        degrees: The range of the turn, as for `YoloWarp`.
        translate: How far the picture may shift, as a share of `size`.
        scale: The range of its scale: (low, high), or one number s for (1 - s, 1 + s).
        shear: The range of its shear, in degrees.
        perspective: How far it may tilt, as for `YoloWarp`.
        flip: The probability that it is mirrored from left to right.
        vertical_flip: The probability that it is turned upside down, which suits pictures taken from above.
        hsv: How far its hue, saturation and value may change, as for `YoloHsv`.
        mixup: The probability that it is blended with another such picture, whose objects it then has too.
        copy_paste: The share of another such picture's objects that are pasted on it, of those that would hide none of
            its own. It needs `polygons`.

    >>> source = pf.Arrays(np.zeros((4, 48, 64, 3), np.uint8), boxes=[np.float32([[8, 8, 40, 40]])] * 4)
    >>> batch = pf.Loader(source, pf.recipes.yolo(64), batch_size=2).peek()
    >>> batch["image"].shape, batch["image"].dtype.name, len(batch["boxes"])
    ((2, 3, 64, 64), 'uint8', 2)
    """
    steps: list[Step] = [Resize(None, max_size=whole("size", size))]
    if probability("mosaic", float(mosaic)):
        steps.append(Mosaic(2 * size, p=float(mosaic)))
    steps += [YoloWarp(size, degrees, translate, scale, shear, perspective), DropSlivers()]
    if probability("copy_paste", copy_paste):
        steps.append(CopyPaste(copy_paste))
    if probability("mixup", mixup):
        steps.append(MixUpObjects(p=mixup))
    if probability("flip", flip):
        steps.append(RandomHorizontalFlip(flip))
    if probability("vertical_flip", vertical_flip):
        steps.append(RandomVerticalFlip(vertical_flip))
    return [*steps, YoloHsv(*hsv), MaskStride(mask_stride), ToDtype("uint8", scale=True)]


def yolo_eval(size: int = 640, stride: int | None = None, mask_stride: int = 4) -> list[Step]:
    """Return YOLO's evaluation steps: the whole image, padded with grey, as uint8. The field `transform` leads back.

    Args:
        size: What the long side is resized to, in pixels.
        stride: With None the result is square. With a number, such as 32, its sides are only padded to multiples of
            that, and a loader puts images that come out at one size in the same batches.
        mask_stride: How many of the image's pixels one cell of the `instance_masks` covers, along each side.

    >>> image = np.zeros((333, 500, 3), np.uint8)
    >>> pf.Pipeline(pf.recipes.yolo_eval())(image).shape, pf.Pipeline(pf.recipes.yolo_eval(stride=32))(image).shape
    ((640, 640, 3), (448, 640, 3))
    """
    letterbox = Letterbox(size) if stride is None else LetterboxToStride(size, stride)
    return [letterbox, MaskStride(mask_stride), ToDtype("uint8", scale=True)]
