"""Raw pointers and C-like structs for kernels. Nothing here checks bounds.

A `Pointer` works as in C: `p[i]` loads or stores an element, and `p + n` and `p - n` move by whole elements. A `Struct`
is always a reference, so `a = b.inner` copies nothing; `assign` copies. Every integer is loaded as an int64 and cut
down when it is stored, so kernels never mix signed and unsigned arithmetic.

The compiler must assume that any store may change any field. So before a hot loop, copy the fields that it reads into
local variables, which can stay in registers.

`Pointer` and `Struct` exist only as annotations. The middle of this file gives Numba a type for each, and teaches it
their operators; `instruction.py` explains the rules with which it does so.
"""

import operator
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar, get_args, get_origin

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_getattr_generic, lower_setattr_generic, models, register_model

from pixfeed.native.instruction import ADDRESS, I1, I8, I64, call, cast_number, define, instruction, llvm_type, widened

Sample = TypeVar("Sample")  # in a routine's signature: the pixel type that it is compiled for

_LOCAL_WORDS = 32


class Pointer(Generic[Sample]):
    """An address of numbers or structs. In a struct, `Annotated[Pointer[T], n]` embeds an array of n of them."""

    def __getitem__(self, index: int) -> Any: ...
    def __setitem__(self, index: int, value: float) -> None: ...
    def __add__(self, count: int) -> Self: ...  # type: ignore[empty-body]
    def __sub__(self, count: int) -> Self: ...  # type: ignore[empty-body]


Bytes = Pointer[np.uint8]
Ints = Pointer[np.int64]
Floats = Pointer[np.float32]
Doubles = Pointer[np.float64]


class Struct:
    """Fields that are laid out by their annotations, as C would. Python makes them as arrays of `dtype`.

    A field is an `int` (64 bits), a `float` (64 bits), a NumPy number type, a pointer, an array or another struct.
    """

    dtype: ClassVar[np.dtype[np.void]]

    def __init_subclass__(cls) -> None:
        fields = [(name, _numpy_type(hint)) for name, hint in cls.__annotations__.items()]
        cls.dtype = np.dtype(fields, align=True)


def _is_array(hint: Any) -> bool:
    return get_origin(hint) is Annotated


def _numpy_type(hint: Any) -> Any:
    """How NumPy stores a field with this annotation."""
    if _is_array(hint):
        pointer, count = get_args(hint)
        return _numpy_type(get_args(pointer)[0]), (count,)
    if hint is int or get_origin(hint) is Pointer:
        return np.int64
    return hint.dtype if issubclass(hint, Struct) else hint


class PointerType(types.Type):  # type: ignore[misc]
    """Numba's type for a `Pointer`. `stride` is the size of an element in bytes."""

    def __init__(self, element: Any) -> None:
        self.element = element
        self.stride = element.struct.dtype.itemsize if isinstance(element, StructType) else element.bitwidth // 8
        super().__init__(f"{element}*")


class StructType(types.Type):  # type: ignore[misc]
    """Numba's type for a reference to a `Struct`."""

    def __init__(self, struct: type[Struct]) -> None:
        self.struct = struct
        super().__init__(f"{struct.__module__}.{struct.__name__}")


@register_model(PointerType)
@register_model(StructType)
class _AddressModel(models.PrimitiveModel):  # type: ignore[misc]
    """In compiled code, both are just the address of a byte."""

    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ADDRESS)


def numba_type(hint: Any, sample: Any = np.uint8) -> Any:
    """The Numba type for an annotation, in which `Sample` stands for `sample`."""
    if _is_array(hint):
        return numba_type(get_args(hint)[0])
    if get_origin(hint) is Pointer:
        return PointerType(numba_type(get_args(hint)[0], sample))
    if hint is Sample:
        return from_dtype(np.dtype(sample))
    return StructType(hint) if issubclass(hint, Struct) else from_dtype(np.dtype(hint))


def element_of(kind: Any) -> Any:
    """The number type that is named by a NumPy scalar class, or held by a pointer or a vector."""
    return kind.instance_type if isinstance(kind, types.NumberClass) else kind.element


def _load(builder: Any, location: Any, element: Any) -> Any:
    """Emit the load of an element. For a struct, that is only its address."""
    if isinstance(element, StructType):
        return location
    if isinstance(element, PointerType):
        return builder.load(builder.bitcast(location, ADDRESS.as_pointer()))
    value = builder.load(builder.bitcast(location, llvm_type(element).as_pointer()), align=1)
    return cast_number(builder, value, element, widened(element))


def _store(builder: Any, location: Any, element: Any, value: Any, value_type: Any) -> None:
    """Emit the store of a value as an element."""
    if not isinstance(element, PointerType):
        value = cast_number(builder, value, value_type, element)
    builder.store(value, builder.bitcast(location, value.type.as_pointer()), align=1)


def _advance(builder: Any, kind: PointerType, start: Any, count: Any) -> Any:
    """Emit the address that is `count` elements after `start`."""
    return builder.gep(start, [builder.mul(count, I64(kind.stride))])


def _add(kind: PointerType, count: Any) -> Any:
    return kind, lambda builder, start, count: _advance(builder, kind, start, count)


def _subtract(kind: PointerType, count: Any) -> Any:
    return kind, lambda builder, start, count: _advance(builder, kind, start, builder.neg(count))


def _getitem(kind: PointerType, index: Any) -> Any:
    def emit(builder: Any, start: Any, index: Any) -> Any:
        return _load(builder, _advance(builder, kind, start, index), kind.element)

    return widened(kind.element), emit


def _setitem(kind: PointerType, index: Any, value_type: Any) -> Any:
    def emit(builder: Any, start: Any, index: Any, value: Any) -> None:
        _store(builder, _advance(builder, kind, start, index), kind.element, value, widened(value_type))

    return types.void, emit


define(operator.add, _add, (PointerType, types.Integer))
define(operator.iadd, _add, (PointerType, types.Integer))
define(operator.sub, _subtract, (PointerType, types.Integer))
define(operator.getitem, _getitem, (PointerType, types.Integer))
define(operator.setitem, _setitem, (PointerType, types.Integer, types.Number))


def _field_address(builder: Any, kind: Any, struct: Any, name: str) -> Any:
    _, offset = kind.struct.dtype.fields[name]
    return builder.gep(struct, [I64(offset)])


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    """Tells Numba the type of `struct.name`."""

    key = StructType

    def generic_resolve(self, kind: Any, name: str) -> Any:
        return widened(numba_type(kind.struct.__annotations__[name]))


@lower_getattr_generic(StructType)  # type: ignore[untyped-decorator]
def _get_field(context: Any, builder: Any, kind: Any, struct: Any, name: str) -> Any:
    hint = kind.struct.__annotations__[name]
    location = _field_address(builder, kind, struct, name)
    return location if _is_array(hint) else _load(builder, location, numba_type(hint))


@lower_setattr_generic(StructType)  # type: ignore[untyped-decorator]
def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    kind, value_type = signature.args
    struct, value = values
    element = numba_type(kind.struct.__annotations__[name])
    value = context.cast(builder, value, value_type, widened(element))
    _store(builder, _field_address(builder, kind, struct, name), element, value, widened(element))


@instruction
def cast(pointer: Any, like: Any) -> Any:
    """A pointer, a struct or an integer address, as a pointer to something else.

    `like` is a NumPy number type, a pointer whose type to take, or a struct of the kind to point at.
    """
    element = like if isinstance(like, StructType) else element_of(like)

    def emit(builder: Any, pointer: Any, _: Any) -> Any:
        return builder.inttoptr(pointer, ADDRESS) if pointer.type == I64 else pointer

    return PointerType(element), emit


@instruction
def local_words() -> Any:
    """A pointer to 32 int64 on the stack, which last until the routine returns and start with any content."""

    def emit(builder: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once(builder, I64, _LOCAL_WORDS), ADDRESS)

    return PointerType(types.int64), emit


@instruction
def address(pointer: Any) -> Any:
    """A pointer or a struct as an integer, which is 0 for null."""
    return types.int64, lambda builder, pointer: builder.ptrtoint(pointer, I64)


@instruction
def itemsize(pointer: Any) -> Any:
    """The bytes in one of a pointer's elements. It is a constant, so a branch on it costs nothing."""
    return types.int64, lambda builder, _: I64(pointer.stride)


@instruction
def copy(target: Any, source: Any, count: Any) -> Any:
    """Copy `count` of the target's elements between places that do not overlap."""
    stride = I64(target.stride)

    def emit(builder: Any, target: Any, source: Any, count: Any) -> None:
        memcpy = builder.module.declare_intrinsic("llvm.memcpy", [ADDRESS, ADDRESS, I64])
        builder.call(memcpy, [target, source, builder.mul(count, stride), I1(0)])

    return types.void, emit


@instruction
def assign(target: Any, source: Any) -> Any:
    """Copy a struct."""
    size = I64(target.struct.dtype.itemsize)
    return types.void, lambda builder, target, source: cgutils.raw_memcpy(builder, target, source, size, 1)


@instruction
def clear(target: Any, count: Any) -> Any:
    """Set `count` elements to zero."""
    stride = I64(target.stride)

    def emit(builder: Any, target: Any, count: Any) -> None:
        memset = builder.module.declare_intrinsic("llvm.memset", [ADDRESS, I64])
        builder.call(memset, [target, I8(0), builder.mul(count, stride), I1(0)])

    return types.void, emit


@instruction
def find(data: Any, length: Any, text: Any) -> Any:
    """Where a constant string first stands in `length` bytes, or -1."""
    if not isinstance(text, types.StringLiteral):
        return None
    wanted = text.literal_value.encode("latin-1")

    def emit(builder: Any, data: Any, length: Any, _: Any) -> Any:
        name = builder.module.get_unique_name("text")
        needle = cgutils.global_constant(builder.module, name, cgutils.make_bytearray(wanted))
        found = call(builder, "memmem", ADDRESS, data, length, builder.bitcast(needle, ADDRESS), I64(len(wanted)))
        found_address = builder.ptrtoint(found, I64)
        is_absent = builder.icmp_signed("==", found_address, I64(0))
        return builder.select(is_absent, I64(-1), builder.sub(found_address, builder.ptrtoint(data, I64)))

    return types.int64, emit
