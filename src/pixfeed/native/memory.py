"""Raw pointers and C-like structs. Nothing here checks bounds.

Every integer is read as int64 and truncated when stored, so kernels never mix signed and unsigned arithmetic.
"""

import operator
from typing import Annotated, Any, ClassVar, Generic, Self, TypeVar, get_args, get_origin

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_getattr_generic, lower_setattr_generic, models, register_model

from pixfeed.native.instruction import ADDRESS, I1, I64, arriving, call, cast_number, define, instruction, llvm_type

Sample = TypeVar("Sample")  # in a routine's signature: the pixel type that it is compiled for


class Pointer(Generic[Sample]):
    """An address of numbers or structs. `Annotated[Pointer[T], n]` in a struct embeds n of them."""

    def __getitem__(self, index: int) -> Any: ...
    def __setitem__(self, index: int, value: float) -> None: ...
    def __add__(self, count: int) -> Self: ...  # type: ignore[empty-body]


Bytes = Pointer[np.uint8]
Ints = Pointer[np.int64]
Floats = Pointer[np.float32]
Doubles = Pointer[np.float64]


class Struct:
    """Fields laid out by their annotations. Kernels get a reference; Python makes arrays of `dtype`."""

    dtype: ClassVar[np.dtype[np.void]]

    def __init_subclass__(cls) -> None:
        cls.dtype = np.dtype([(name, _storage(hint)) for name, hint in _hints(cls).items()], align=True)


def _hints(struct: type[Struct]) -> dict[str, Any]:
    return struct.__annotations__


def _storage(hint: Any) -> Any:
    if get_origin(hint) is Annotated:
        pointer, count = get_args(hint)
        return _storage(get_args(pointer)[0]), (count,)
    if hint is int or get_origin(hint) is Pointer:
        return np.int64
    return hint.dtype if issubclass(hint, Struct) else hint


class PointerType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any) -> None:
        self.element = element
        self.stride = element.struct.dtype.itemsize if isinstance(element, StructType) else element.bitwidth // 8
        super().__init__(f"{element}*")


class StructType(types.Type):  # type: ignore[misc]
    def __init__(self, struct: type[Struct]) -> None:
        self.struct = struct
        super().__init__(f"{struct.__module__}.{struct.__name__}")


@register_model(PointerType)
@register_model(StructType)
class _AddressModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, ADDRESS)


def numba_type(hint: Any, sample: Any = np.uint8) -> Any:
    """The Numba type for an annotation."""
    if get_origin(hint) is Annotated:
        return numba_type(get_args(hint)[0])
    if get_origin(hint) is Pointer:
        return PointerType(numba_type(get_args(hint)[0], sample))
    if hint is Sample:
        return from_dtype(np.dtype(sample))
    return StructType(hint) if issubclass(hint, Struct) else from_dtype(np.dtype(hint))


def element_of(kind: Any) -> Any:
    """The number type named by a NumPy scalar class, or held by a pointer or vector."""
    return kind.instance_type if isinstance(kind, types.NumberClass) else kind.element


def _loaded(element: Any) -> Any:
    return types.int64 if isinstance(element, types.Integer) else element


def _load(builder: Any, at: Any, element: Any) -> Any:
    if isinstance(element, StructType):
        return at
    if isinstance(element, PointerType):
        return builder.load(builder.bitcast(at, ADDRESS.as_pointer()))
    value = builder.load(builder.bitcast(at, llvm_type(element).as_pointer()), align=1)
    return cast_number(builder, value, element, _loaded(element))


def _store(builder: Any, at: Any, element: Any, value: Any, kind: Any) -> None:
    if not isinstance(element, PointerType):
        value = cast_number(builder, value, kind, element)
    builder.store(value, builder.bitcast(at, value.type.as_pointer()), align=1)


def _advance(builder: Any, pointer: Any, at: Any, count: Any) -> Any:
    return builder.gep(at, [builder.mul(count, I64(pointer.stride))])


def _add(pointer: Any, count: Any) -> Any:
    return pointer, lambda b, at, n: _advance(b, pointer, at, n)


def _getitem(pointer: Any, index: Any) -> Any:
    return _loaded(pointer.element), lambda b, at, i: _load(b, _advance(b, pointer, at, i), pointer.element)


def _setitem(pointer: Any, index: Any, value: Any) -> Any:
    return types.void, lambda b, at, i, v: _store(b, _advance(b, pointer, at, i), pointer.element, v, arriving(value))


define(operator.add, _add, (PointerType, types.Integer))
define(operator.iadd, _add, (PointerType, types.Integer))
define(operator.getitem, _getitem, (PointerType, types.Integer))
define(operator.setitem, _setitem, (PointerType, types.Integer, types.Number))


def _field(builder: Any, kind: Any, at: Any, name: str) -> Any:
    return builder.gep(at, [I64(kind.struct.dtype.fields[name][1])])


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, kind: Any, name: str) -> Any:
        return _loaded(numba_type(_hints(kind.struct)[name]))


@lower_getattr_generic(StructType)  # type: ignore[untyped-decorator]
def _get_field(context: Any, builder: Any, kind: Any, at: Any, name: str) -> Any:
    hint, at = _hints(kind.struct)[name], _field(builder, kind, at, name)
    return at if get_origin(hint) is Annotated else _load(builder, at, numba_type(hint))


@lower_setattr_generic(StructType)  # type: ignore[untyped-decorator]
def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    kind, given = signature.args
    element = numba_type(_hints(kind.struct)[name])
    value = context.cast(builder, values[1], given, _loaded(element))
    _store(builder, _field(builder, kind, values[0], name), element, value, _loaded(element))


@instruction
def cast(pointer: Any, like: Any) -> Any:
    """A pointer, a struct or an integer address, as a pointer to a number type or to such a struct."""
    element = like if isinstance(like, StructType) else element_of(like)
    return PointerType(element), lambda b, at, _: b.inttoptr(at, ADDRESS) if at.type == I64 else at


@instruction
def local_words() -> Any:
    """Room for 32 int64 on the stack."""
    return PointerType(types.int64), lambda b: b.bitcast(cgutils.alloca_once(b, I64, 32), ADDRESS)


@instruction
def address(pointer: Any) -> Any:
    return types.int64, lambda b, at: b.ptrtoint(at, I64)


@instruction
def itemsize(pointer: Any) -> Any:
    return types.int64, lambda b, _: I64(pointer.stride)


@instruction
def copy(target: Any, source: Any, count: Any) -> Any:
    """Copy `count` elements between places that do not overlap."""

    def emit(b: Any, to: Any, origin: Any, n: Any) -> None:
        copier = b.module.declare_intrinsic("llvm.memcpy", [ADDRESS, ADDRESS, I64])
        b.call(copier, [to, origin, b.mul(n, I64(target.stride)), I1(0)])

    return types.void, emit


@instruction
def assign(target: Any, source: Any) -> Any:
    """Copy a struct."""

    def emit(b: Any, to: Any, origin: Any) -> None:
        cgutils.raw_memcpy(b, to, origin, I64(target.struct.dtype.itemsize), 1)

    return types.void, emit


@instruction
def clear(target: Any, count: Any) -> Any:
    """Set `count` elements to zero."""

    def emit(b: Any, to: Any, n: Any) -> None:
        setter = b.module.declare_intrinsic("llvm.memset", [ADDRESS, I64])
        b.call(setter, [to, ADDRESS.pointee(0), b.mul(n, I64(target.stride)), I1(0)])

    return types.void, emit


@instruction
def find(data: Any, length: Any, text: Any) -> Any:
    """Where a literal string first stands in `length` bytes, or -1."""
    if not isinstance(text, types.StringLiteral):
        return None
    wanted = text.literal_value.encode("latin-1")

    def emit(b: Any, at: Any, n: Any, _: Any) -> Any:
        needle = cgutils.global_constant(b.module, b.module.get_unique_name("text"), cgutils.make_bytearray(wanted))
        found = b.ptrtoint(call(b, "memmem", ADDRESS, at, n, b.bitcast(needle, ADDRESS), I64(len(wanted))), I64)
        return b.select(b.icmp_signed("==", found, I64(0)), I64(-1), b.sub(found, b.ptrtoint(at, I64)))

    return types.int64, emit
