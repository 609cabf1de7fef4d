"""Find a Triton kernel by the number of one of its variants, and compile it. Triton is imported only then."""

from typing import Any, NamedTuple

from pixfeed.backends.cuda.tasks import ENTROPY, KERNEL_PATHS, TALLY, TRANSFORM, kernel_of, types_of
from pixfeed.plan.operation_table import import_kernel

WARP_THREADS = 32


class _ProgramSize(NamedTuple):
    items: int  # that one of a launch's programs takes at a time
    warps: int


_USUAL_SIZE = _ProgramSize(items=512, warps=4)
_SIZES = {
    ENTROPY: _ProgramSize(items=32, warps=1),
    TRANSFORM: _ProgramSize(items=64, warps=2),
    TALLY: _ProgramSize(items=4096, warps=16),
}


def variant_of(number: int, scale: int = 1) -> tuple[Any, dict[str, int]]:
    """A variant's Triton function, and the constants that it takes. `scale` multiplies the items of a program."""
    kernel = kernel_of(number)
    function = import_kernel(KERNEL_PATHS[kernel])
    input_type, output_type = types_of(number)
    constants = {"IN": input_type, "OUT": output_type, "BLOCK": scale * _SIZES.get(kernel, _USUAL_SIZE).items}
    return function, {name: value for name, value in constants.items() if name in function.arg_names}


def compiled(number: int, capability: int) -> Any:
    """Compile a variant for GPUs such as 80 or 90. It needs no GPU and no C compiler, and Triton keeps it on disk."""
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, compile

    function, constants = variant_of(number)
    signature = {name: "constexpr" if name in constants else "i64" for name in function.arg_names}
    options = {
        "num_warps": _SIZES.get(kernel_of(number), _USUAL_SIZE).warps,
        "enable_fp_fusion": False,  # fusing would round otherwise than the CPU does
    }
    return compile(ASTSource(function, signature, constants), GPUTarget("cuda", capability, WARP_THREADS), options)
