"""Fill a wave without the GIL: stage each image, and add the tasks of its rows."""

from pixfeed.backends.bound_plan import BoundPlan
from pixfeed.backends.cpu.convert import dtype_size
from pixfeed.backends.cuda.schedule import INPUT, add_row
from pixfeed.backends.cuda.staging import stage_jpeg, stage_pixels
from pixfeed.backends.cuda.tasks import (
    MOVE,
    UPLOAD,
    Wave,
    add_task,
)
from pixfeed.decoders.reader import CACHED, JPEG, Reader, region_to_read, verify
from pixfeed.native.compiler import call_at, helper, routine
from pixfeed.native.memory import Ints, Pointer, assign
from pixfeed.native.picture import DONE, set_planar


@helper
def _stage(wave: Wave, reader: Reader, program: BoundPlan, source: int) -> int:
    given, picture, dtype = program.inputs[source], wave.pictures[INPUT], program.input_dtype
    verify(reader, given)
    wanted = region_to_read(reader, given, program.regions[source])
    if given.kind == JPEG:
        return stage_jpeg(wave, reader, given, source, wanted, picture)
    if program.loaders[given.kind]:
        given.status = call_at(program.loaders[given.kind], reader, given, wanted)
    if given.kind == CACHED:
        assign(picture, given.picture)
    elif given.status == DONE:
        stage_pixels(wave, given.picture, dtype_size(dtype), wanted, picture)
        if given.keep:
            wave.round, kept = 0, wave.pictures[0]
            set_planar(kept, given.keep, picture.channels, given.height, given.width)
            add_task(wave, MOVE, 17 * dtype, picture, kept, given.height, given.width)
    return int(given.status)


@routine
def fill_wave(
    wave: Wave, reader: Reader, programs: Pointer[BoundPlan], count: int, constants: Ints, sources: Ints, total: int
) -> int:
    """Add these sources until it is full. `constants` are where each program's are in the upload.

    Returns how many it dealt with; those whose status is not DONE were left out.
    """
    for taken in range(total):
        source = sources[taken]
        given = programs[0].inputs[source]
        assign(wave.before, wave.used)
        given.status = _stage(wave, reader, programs[0], source)
        for number in range(count if given.status == DONE and not wave.is_full else 0):
            program = programs[number]
            for row in range(source * program.copies, (source + 1) * program.copies):
                given.status = given.status or add_row(wave, program, row, UPLOAD + constants[number])
        if wave.is_full:
            assign(wave.used, wave.before)
            return taken
    return total
