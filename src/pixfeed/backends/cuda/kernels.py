"""Find a kernel by its number, and compile it."""

from importlib import import_module
from typing import Any

from pixfeed.backends.cuda.tasks import KERNELS

_SHAPES = {"entropy": (32, 1), "transform": (64, 2), "tally": (4096, 16)}  # a program's items, and its warps
_USUAL_SHAPE = 512, 4


def variant_of(number: int, scale: int = 1) -> tuple[Any, dict[str, int]]:
    """The function and its constants, from the last twelve bits of a task's key."""
    name = KERNELS[number >> 8]
    modules = [import_module(f"pixfeed.backends.cuda.{kind}_kernels") for kind in ("geometry", "shading", "jpeg")]
    function = next(getattr(module, name) for module in modules if hasattr(module, name))
    constants = {"IN": number >> 4 & 15, "OUT": number & 15, "BLOCK": scale * _SHAPES.get(name, _USUAL_SHAPE)[0]}
    return function, {name: value for name, value in constants.items() if name in function.arg_names}


def compiled(number: int, capability: int) -> Any:
    """It needs no GPU and no C compiler. Triton keeps the result on disk."""
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, compile

    function, constants = variant_of(number)
    signature = {name: "constexpr" if name in constants else "i64" for name in function.arg_names}
    warps = _SHAPES.get(KERNELS[number >> 8], _USUAL_SHAPE)[1]
    options = {"num_warps": warps, "enable_fp_fusion": False}  # fusing would round otherwise than the CPU does
    return compile(ASTSource(function, signature, constants), GPUTarget("cuda", capability, 32), options)
