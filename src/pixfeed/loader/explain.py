"""A loader in words."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pixfeed.errors import SampleError, printable
from pixfeed.loader.engine import Engine
from pixfeed.loader.groups import planned_job
from pixfeed.loader.job import Recipe
from pixfeed.loader.order import Span
from pixfeed.plan.describe import describe_row
from pixfeed.runner.brief import Placed
from pixfeed.runner.route import needs_host, steps_of
from pixfeed.steps.base import Barrier


class Text(str):
    """Shows as itself at a prompt or in a notebook."""

    def __repr__(self) -> str:
        return str(self)


def _where(engine: Engine, ahead: Sequence[Placed], could: bool = True) -> str:
    """For a loader with a GPU, where something runs that has these steps from its own stage on."""
    if not engine.device:
        return ""
    return f" [{engine.device.name if could and not needs_host(ahead) else 'cpu'}]"


def _so_far(totals: dict[str, float]) -> list[str]:
    if not (samples := totals["samples"]):
        return []
    stages = {name: totals[name] for name in ("planning", "reading", "decoding")}
    stages["steps"] = max(totals["working"] - totals["reading"] - totals["decoding"], 0)
    each = ", ".join(f"{name} {1e6 * seconds / samples:,.1f}" for name, seconds in stages.items() if seconds)
    lines = [
        f"waited   {totals['waiting']:,.2f} s for batches",
        f"time     microseconds a sample, on one thread: {each}",
    ]
    if files := totals["files"]:
        lines.append(f"files    {files:,.0f} decoded, {totals['fast files'] / files:.0%} by pixfeed's fast decoders")
    return lines


def explain(recipe: Recipe, span: Span, engine: Engine, dropped: Counter[str], errors: list[SampleError]) -> Text:
    order, output = recipe.order, recipe.output
    shuffling = (
        "drawn by weight" if order.cumulative_weights is not None else "shuffled" if order.shuffle else "in order"
    )
    shuffling += f", seed {order.seed}" + f", rank {order.rank} of {order.world_size}" * (order.world_size > 1)
    lines = [
        f"source   {recipe.source}",
        f"order    {order.batch_count:,} batches of {order.batch_size} a pass, {shuffling}",
        f"steps    {', '.join(str(item.step) for item in recipe.route.whole.steps) or 'none'}",
        f"batch    {', '.join(output.names)}; {output.layout}, for {output.to}",
        f"threads  {engine.threads}",
    ]
    lines += [f"cache    {line}" for line in engine.caches.describe()]
    lines += _so_far(engine.totals)
    if errors:
        lines.append(f"replaced {len(errors):,} bad samples, such as {errors[0]}")
    if dropped:
        filtered = f", {dropped['filtered']:,} that were filtered out" if dropped["filtered"] else ""
        outside = f"{dropped['outside']:,} that left the picture"
        lines.append(f"dropped  {dropped['empty']:,} objects with no area, {outside}{filtered}")
    job = planned_job(recipe, span, engine.device) if span.starts else None
    if job and job.work:
        inputs, name = job.work.inputs, recipe.source.name(int(job.indices[0]))
        if inputs.encoded:
            fast = np.count_nonzero(inputs.is_decoded_natively())
            lines.append(f"decoder  pixfeed's for {fast} files of the next batch, Pillow for {len(job.indices) - fast}")
        lines.append(f"plan     for the next sample, {name} ({inputs.images.height[0]} x {inputs.images.width[0]}):")
        for number, view in enumerate(job.work.views):
            lines += [f"view     {number}"] * job.work.is_listed
            reading, *passes = describe_row(view.plan, 0)
            decodes = inputs.is_decoded_on_device()[0]
            lines += [f"           {reading}{_where(engine, recipe.route.whole.steps, decodes)}"]
            lines += [f"           {line}{_where(engine, recipe.route.whole.steps)}" for line in passes]
    for position, item in enumerate(recipe.route.rest):
        kind = "barrier " if steps_of(Barrier, [item.step]) else "then    "
        lines.append(f"{kind} {item}{_where(engine, recipe.route.rest[position:])}")
    return Text("\n".join(map(printable, lines)))
