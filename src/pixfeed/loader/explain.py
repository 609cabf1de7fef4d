"""A loader in words."""

from collections import Counter

import numpy as np

from pixfeed.backends.collages import images_of
from pixfeed.errors import SampleError, printable
from pixfeed.fields.collages import CollagePictures
from pixfeed.loader.order import Batches, Order
from pixfeed.loader.runtime import Runtime
from pixfeed.loader.span import Span, planned_span
from pixfeed.loader.spec import LoaderSpec
from pixfeed.plan.describe import describe_row
from pixfeed.runner.joined_stage import JoinedStage
from pixfeed.runner.planned_stage import PlannedStage
from pixfeed.runner.stage import Stage
from pixfeed.runner.unfolding import is_join
from pixfeed.steps.barriers.base import barriers_in

_INDENT = " " * 11


class Text(str):
    """Shows as itself at a prompt or in a notebook."""

    def __repr__(self) -> str:
        return str(self)


def explain(
    spec: LoaderSpec,
    batches: Batches,
    runtime: Runtime,
    workers: int,
    why_slow: str,
    dropped: Counter[str],
    errors: list[SampleError],
) -> Text:
    """The loader's settings, what it has done so far, and the plan for the first sample of `batches`."""
    output = spec.output
    lines = [
        f"source   {spec.source}",
        *(slow_way(why_slow) if why_slow else []),
        f"order    {_order(spec.order)}",
        f"batch    {', '.join(output.names)}; {output.layout}, for {output.to}",
    ]
    if errors:
        lines.append(f"replaced {len(errors):,} bad samples, such as {errors[0]}")
    if dropped:
        lines.append(f"dropped  {_dropped(dropped)}")
    return as_text(lines + work_of(spec, batches, runtime, workers))


def as_text(lines: list[str]) -> Text:
    """Join lines, which may have users' text in them."""
    return Text("\n".join(map(printable, lines)))


def work_of(spec: LoaderSpec, batches: Batches, runtime: Runtime, workers: int) -> list[str]:
    """The lines about the steps, what runs them, and their plan for the first sample of `batches`."""
    lines = [
        f"steps    {', '.join(str(item.step) for item in spec.program.steps) or 'none'}",
        f"threads  {runtime.threads}",
        *([f"workers  {workers or 'none: your code runs in this process'}"] if spec.program.user_functions else []),
        *(f"cache    {line}" for line in runtime.caches.describe()),
        *_so_far(runtime.totals),
    ]
    if batches.starts:
        span = planned_span(spec, batches, runtime)
        if span.job.first:
            lines += _first_stage(span, span.job.first)
    return lines + _later_steps(spec, runtime)


def slow_way(reason: str) -> list[str]:
    """The lines that say why a data set's own code does all the work, and what would make it fast."""
    return [
        f"slow     the data set does all its own work, since {reason}",
        _INDENT + "It is fast if its __getitem__ has these lines, and only returns what they give:",
        _INDENT + '    image = Image.open(path).convert("RGB")',
        _INDENT + "    image = self.transform(image)  # from torchvision, timm, open_clip or lightly",
    ]


def _order(order: Order) -> str:
    rank = f", rank {order.rank} of {order.world_size}" if order.world_size > 1 else ""
    return f"{order.in_words}, seed {order.seed}{rank}"


def _so_far(totals: dict[str, float]) -> list[str]:
    samples = totals["samples"]
    if not samples:
        return []
    parts = {name: totals[name] for name in ("planning", "reading", "decoding")}
    parts["steps"] = max(totals["working"] - totals["reading"] - totals["decoding"], 0)
    each = ", ".join(f"{name} {1e6 * seconds / samples:,.1f}" for name, seconds in parts.items() if seconds)
    waiting = totals["waiting"]
    share = waiting / max(totals["looping"], waiting) if waiting else 0
    lines = [
        f"waited   {waiting:,.2f} s for batches, {share:.0%} of the loop's time",
        f"time     microseconds a sample, on one thread: {each}",
    ]
    if files := totals["files"]:
        lines.append(f"files    {files:,.0f} decoded, {totals['fast files'] / files:.0%} by pixfeed's fast decoders")
    return lines


def _dropped(dropped: Counter[str]) -> str:
    text = f"{dropped['empty']:,} objects with no area, {dropped['outside']:,} that left the picture"
    return f"{text}, {dropped['filtered']:,} that were filtered out" if dropped["filtered"] else text


def _where(runtime: Runtime, stage: Stage, is_possible: bool = True) -> str:
    """For a loader with a GPU, where something in this stage runs."""
    if not runtime.device:
        return ""
    return f" [{runtime.device.name}]" if is_possible and not stage.needs_host else " [cpu]"


def _first_stage(span: Span, planned: PlannedStage) -> list[str]:
    inputs = planned.inputs
    stage = span.spec.program.first
    collages = planned.collages if isinstance(planned, JoinedStage) else None
    lines = []
    if inputs.encoded:
        fast = np.count_nonzero(inputs.is_decoded_natively())
        lines.append(f"decoder  pixfeed's for {fast} files of the next batch, Pillow for {len(inputs) - fast}")
    name = span.spec.source.name(int(span.indices[0]))
    lines.append(f"plan     for the next sample, {name} ({inputs.images.height[0]} x {inputs.images.width[0]}):")
    if collages:
        return lines + [_INDENT + line + _where(span.runtime, stage) for line in _collage(span, collages)]
    for number, view in enumerate(planned.views):
        if planned.has_views:
            lines.append(f"view     {number}")
        reading, *passes = describe_row(view.plan, 0)
        lines.append(_INDENT + reading + _where(span.runtime, stage, inputs.is_decoded_on_device()[0]))
        lines += [_INDENT + line + _where(span.runtime, stage) for line in passes]
    return lines


def _collage(span: Span, collages: CollagePictures) -> list[str]:
    """How each image that shows in the first sample is made into a piece of it, and what then becomes of the whole."""
    lines = []
    indices = span.indices[collages.images.inputs.samples // (collages.frames or 1)]
    for row in images_of(collages.paintings)[0].tolist():
        lines.append(f"piece: {span.spec.source.name(int(indices[row]))}")
        lines += [f"  {line}" for line in describe_row(collages.paintings[0].plan, row)]
    return lines + describe_row(collages.plans[0], 0)[1:]


def _later_steps(spec: LoaderSpec, runtime: Runtime) -> list[str]:
    """The user's steps from the first barrier on."""
    steps = spec.program.steps
    lines: list[str] = []
    for number, item in enumerate(steps):
        is_barrier = bool(barriers_in([item.step])) and not is_join(item)
        if is_barrier or lines:
            where = _where(runtime, Stage(None, [item], steps[number + 1 :]))
            lines.append(f"{'barrier ' if is_barrier else 'then    '} {item}{where}")
            notes = dict.fromkeys(note for barrier in barriers_in([item.step]) for note in barrier.notes)
            lines += [_INDENT + note for note in notes]
    return lines
