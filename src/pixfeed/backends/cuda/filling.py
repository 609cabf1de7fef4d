"""Fill a wave without the GIL: stage each image, and add the tasks of its rows."""

from pixfeed.backends.bound_plan import BoundPlan
from pixfeed.backends.cpu.convert import dtype_size
from pixfeed.backends.cuda.schedule import INPUT, add_row
from pixfeed.backends.cuda.staging import is_staged_as_jpeg, stage_jpeg, stage_pixels
from pixfeed.backends.cuda.tasks import UPLOAD, Wave
from pixfeed.decoders.reader import Reader, is_damaged, needs_native_decoding
from pixfeed.native.compiler import call_at, helper, routine
from pixfeed.native.memory import Ints, Pointer, assign
from pixfeed.native.picture import DAMAGED, DONE


@helper
def _stage_input(wave: Wave, reader: Reader, plan: BoundPlan, number: int) -> int:
    """Make the wave's INPUT picture the place where the device will find this input. Returns the input's status."""
    image = plan.inputs[number]
    picture = wave.pictures[INPUT]
    status = int(image.result.status)
    if image.cache.is_resident:
        assign(picture, image.picture)
        return status
    if is_damaged(image):
        return DAMAGED
    wanted = plan.regions[number]
    if needs_native_decoding(image):
        if is_staged_as_jpeg(image):
            return stage_jpeg(wave, reader, plan.decoders, image, number, wanted, picture)
        status = call_at(plan.load_image, reader, plan.decoders, image, wanted)
    if status == DONE:
        stage_pixels(wave, image.picture, dtype_size(plan.input_dtype), wanted, picture)
    return status


@routine
def fill_wave(
    wave: Wave,
    reader: Reader,
    plans: Pointer[BoundPlan],
    plan_count: int,
    constants_at: Ints,
    numbers: Ints,
    count: int,
) -> int:
    """Add the inputs with these numbers until the wave is full. `constants_at` has each plan's offset in the upload.

    Returns how many inputs it dealt with. Those among them whose status is not DONE were left out.
    """
    for taken in range(count):
        number = numbers[taken]
        assign(wave.before, wave.used)
        status = _stage_input(wave, reader, plans[0], number)
        if not wave.is_full:
            for plan_number in range(plan_count):
                plan = plans[plan_number]
                for row in range(number * plan.copies, (number + 1) * plan.copies):
                    if status == DONE:
                        status = add_row(wave, plan, row, UPLOAD + constants_at[plan_number])
        plans[0].inputs[number].result.status = status
        if wave.is_full:
            assign(wave.used, wave.before)  # this input goes in the next wave
            return taken
    return count
