"""What a data set's own code is given in place of its transforms and of Pillow's `open`.

They do no work, but give tokens that stand for the images that they would have made. Code that only hands a token on
into its item cannot depend on the pixels. Any other use of one raises `Touched`.
"""

import functools
import io
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

import PIL
from numpy.typing import NDArray
from PIL import Image

from pixfeed.fields.forms import form_of
from pixfeed.fields.typed import tv_tensor_type
from pixfeed.steps.barriers.foreign import as_pixels
from pixfeed.support.global_generators import generators_kept, sample_seed, seed_all

_SEED_STRIDE = 0x9E3779B1
_NATIVE_FORMATS = ("JPEG", "MPO", "PNG", "WEBP")
_PLAIN_MODES = ("RGB", "L")  # Pillow treats palettes, alpha and deep values in ways of its own
_OPERATORS = "add sub mul truediv floordiv mod pow matmul and or xor"
_OTHER_USES = "lt le gt ge eq ne neg abs invert len iter getitem setitem float int index bool copy deepcopy reduce_ex"


class Touched(BaseException):
    """Code has used a token as an image. This is no Exception, so that the code cannot swallow it."""


class Token:
    """Stands for an image, and refuses every use."""

    what = "image"

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise Touched(f"its code works on the {self.what}")

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> NoReturn:
        raise Touched(f"its code works on the {cls.what}")

    __getattr__ = _refuse
    __hash__ = object.__hash__


for _name in (*_OPERATORS.split(), *(f"r{name}" for name in _OPERATORS.split()), *_OTHER_USES.split()):
    setattr(Token, f"__{_name}__", Token._refuse)


class Undecoded(Token):
    """Stands for a file's pixels. It knows what the header tells."""

    what = "image before its transform"
    is_rgb = True  # or else its channels are the other way round

    def __init__(self, content: bytes) -> None:
        self.content = content
        if current.recording:
            current.recording.tokens.append(weakref.ref(self))

    def decoded(self) -> Any:
        return Image.open(io.BytesIO(self.content)).convert("RGB")


def is_undecoded(value: Any) -> bool:
    """Tell whether it is such a token. `isinstance` would believe what it claims to be."""
    return issubclass(type(value), Undecoded)


class UndecodedImage(Undecoded):
    """Passes for a PIL image."""

    mode = "RGB"

    def __init__(self, content: bytes, size: tuple[int, int]) -> None:
        super().__init__(content)
        self.size = size
        self.width, self.height = size

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return Image.Image

    def convert(self, *arguments: Any, **keywords: Any) -> "UndecodedImage":
        return self if _asks_for_rgb(arguments, keywords) else self._refuse()


class Deferred(Token):
    """Stands for the recording's image after some calls of transforms."""

    what = "transformed image"

    def __init__(self, calls: tuple[int, ...]) -> None:
        self.calls = calls  # their places in the recording

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        self._refuse()


@dataclass
class Recording:
    """What the stand-ins have been asked for while one item was made. They put off the work on one image only."""

    on_call: Callable[[], None] | None = None
    original: Any = None  # that image, as the code gave it
    image: NDArray[Any] | bytes | None = None  # its (H, W, C) pixels, or its file
    form: str | None = None
    calls: list[int] = field(default_factory=list)  # the number of each transform that has been put off
    tokens: list[weakref.ref[Token]] = field(default_factory=list)
    turns: int = 0  # how many times markers have been called
    put_off_turns: list[int] = field(default_factory=list)
    replaying: "Recording | None" = None  # that failed, if its item is now being made with nothing put off

    def begin_with(self, image: Any) -> bool:
        """Make this the image whose work is put off, if there is none yet and steps could stand for that work."""
        if self.image is not None:
            return image is self.original
        if is_undecoded(image):
            self.image = image.content if image.is_rgb else image.decoded()
        elif is_unread(image) and image.mode == "RGB":
            self.image = _content_of(image)
        elif getattr(image, "mode", None) in _PLAIN_MODES or _is_plain_array(image):
            pixels = as_pixels(image)
            self.image = pixels if pixels is None or isinstance(image, Image.Image) else pixels.copy()
        if self.image is not None:
            self.original = image
            self.form = form_of(image)
        return self.image is not None

    def defer(self, calls: tuple[int, ...], transform_number: int) -> Deferred:
        """Note a call of a transform, on what those calls have made."""
        if self.on_call:
            self.on_call()
        self.calls.append(transform_number)
        self.put_off_turns.append(self.turns)
        token = Deferred((*calls, len(self.calls) - 1))
        self.tokens.append(weakref.ref(token))
        return token


class _Current(threading.local):
    recording: Recording | None = None


current = _Current()


def puts_work_off() -> bool:
    """Tell whether an item is being made with tokens."""
    return bool(current.recording and not current.recording.replaying)


class Marker:
    """Stands for one transform. If that `can_begin` the steps it puts its work off; otherwise only after another has.

    `twin` is the transform, with stand-ins for any that it holds.
    """

    def __init__(self, transform: Any, number: int, can_begin: bool, twin: Any) -> None:
        self._transform = transform
        self._number = number
        self._can_begin = can_begin
        self._twin = twin

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        recording = current.recording
        if recording is None:
            return self._transform(*arguments, **keywords)
        recording.turns += 1
        if recording.replaying and recording.turns in recording.replaying.put_off_turns:
            with generators_kept():  # so that the code goes on to draw what it drew while this was put off
                seed_all(((sample_seed.value or 0) + recording.turns * _SEED_STRIDE) % 2**62)
                return self._transform(*arguments, **keywords)
        if len(arguments) == 1 and not keywords and not recording.replaying:
            [image] = arguments
            if type(image) is Deferred:
                return recording.defer(image.calls, self._number)
            if self._can_begin and recording.begin_with(image):
                return recording.defer((), self._number)
        if self._twin is self._transform:
            arguments = tuple(one.decoded() if is_undecoded(one) else one for one in arguments)
        return self._twin(*arguments, **keywords)


class Chain:
    """Stands for a transform of the user's: for a `Compose`, its markers in turn. Its attributes are not to be had."""

    def __init__(self, transform: Any, markers: list[Marker]) -> None:
        vars(self).update(_transform=transform, _markers=markers)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) != 1 or keywords:
            return self._real("its transform takes targets too")(*arguments, **keywords)
        [image] = arguments
        for marker in self._markers:
            image = marker(image)
        return image

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._transform)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real(f"its code reads the transform's {name}"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._real(f"its code sets the transform's {name}"), name, value)

    def _real(self, use: str) -> Any:
        """Return the transform itself, unless work is being put off."""
        if puts_work_off():
            raise Touched(use)
        return self._transform


class KeywordChain(Chain):
    """Stands for one of Albumentations' transforms. Its marker, if it has one, serves calls with only an image."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if self._markers and not arguments and keywords.keys() == {"image"}:
            return {"image": self._markers[0](keywords["image"])}
        keywords = {name: value.decoded() if is_undecoded(value) else value for name, value in keywords.items()}
        return self._transform(*arguments, **keywords)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._transform.__class__  # type: ignore[no-any-return]

    def __bool__(self) -> bool:
        return bool(self._transform)


class ImageModule:
    """Stands for `PIL.Image`."""

    def __getattr__(self, name: str) -> Any:
        return open_image if name == "open" else getattr(Image, name)


class PillowPackage:
    """Stands for `PIL`."""

    def __getattr__(self, name: str) -> Any:
        return ImageModule() if name == "Image" else getattr(PIL, name)


def open_image(*arguments: Any, **keywords: Any) -> Image.Image:
    """Open an image as Pillow does. But while it is unread, converting it to RGB gives a token."""
    image = Image.open(*arguments, **keywords)
    if image.format in _NATIVE_FORMATS:
        image.__class__ = _watched(type(image))
    return image


class _Watched:
    """Is mixed into the class of an image from `open_image`."""

    def convert(self, *arguments: Any, **keywords: Any) -> Any:
        if not (puts_work_off() and _asks_for_rgb(arguments, keywords) and is_unread(self)):
            return super().convert(*arguments, **keywords)  # type: ignore[misc]
        return UndecodedImage(_content_of(self), self.size)  # type: ignore[attr-defined]

    def __reduce_ex__(self, protocol: Any) -> Any:
        """It is pickled and copied as the image that it is, since its class has no name to be found by."""
        return _restored, (type(self).__bases__[1], self.__getstate__())


def _restored(kind: type[Image.Image], state: Any) -> Image.Image:
    image = kind.__new__(kind)
    image.__setstate__(state)
    return image


@functools.cache
def _watched(kind: type) -> Any:
    return type(kind.__name__, (_Watched, kind), {})


def _asks_for_rgb(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    return (arguments, keywords) in ((("RGB",), {}), ((), {"mode": "RGB"}))


def is_unread(image: Any) -> bool:
    """Tell whether it is from `open_image`, and nothing has yet loaded or changed it."""
    is_watched = issubclass(type(image), _Watched)
    return bool(is_watched and image._im is None and image.fp and not image.decoderconfig and not image.tell())


def _content_of(image: Any) -> bytes:
    """Return the file's bytes, and not its path: by the time that they are decoded, it may have been written anew."""
    image.fp.seek(0)
    return bytes(image.fp.read())


def _is_plain_array(image: Any) -> bool:
    return form_of(image) in ("array", "tensor") or tv_tensor_type(image) == "Image"
