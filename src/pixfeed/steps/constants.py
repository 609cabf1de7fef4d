"""Published numbers. The channel statistics are for `Normalize`, on RGB from 0 to 1."""

# torchvision's pretrained models expect these.
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

# CIFAR's are those of all training pixels pooled. The much-copied (0.2023, 0.1994, 0.2010) is something else: the
# average of the deviations within each of CIFAR-10's images.
CIFAR10_MEAN = (0.4914, 0.4822, 0.4465)
CIFAR10_STD = (0.2470, 0.2435, 0.2616)

CIFAR100_MEAN = (0.5071, 0.4865, 0.4409)
CIFAR100_STD = (0.2673, 0.2564, 0.2762)

YOLO_GREY = 114  # out of 255; what YOLO pads with
