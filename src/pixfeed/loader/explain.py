"""A loader in words."""

from collections import Counter

import numpy as np

from pixfeed.errors import printable
from pixfeed.loader.index_cache import IndexCache
from pixfeed.loader.job import Job, Recipe
from pixfeed.loader.order import Span
from pixfeed.plan.describe import describe_row
from pixfeed.steps.base import Barrier
from pixfeed.work.route import steps_of


class Text(str):
    """Shows as itself at a prompt or in a notebook."""

    def __repr__(self) -> str:
        return str(self)


def explain(recipe: Recipe, span: Span, threads: int, cache: IndexCache | None, dropped: Counter[str]) -> Text:
    order, output = recipe.order, recipe.output
    shuffling = (
        "drawn by weight" if order.cumulative_weights is not None else "shuffled" if order.shuffle else "in order"
    )
    shuffling += f", seed {order.seed}" + f", rank {order.rank} of {order.world_size}" * (order.world_size > 1)
    lines = [
        f"source   {recipe.source}",
        f"order    {order.batch_count:,} batches of {order.batch_size} a pass, {shuffling}",
        f"steps    {', '.join(str(item.step) for item in recipe.route.whole.steps) or 'none'}",
        f"batch    {', '.join(output.names)}; {output.layout}, for {'torch' if output.to_torch else 'NumPy'}",
        f"threads  {threads}",
    ]
    if cache:
        hits = f"{cache.hits:,} hits in {cache.reads:,} reads"
        lines.append(f"cache    seek indexes, {cache.used / 1e6:,.1f} of {cache.budget / 1e6:,.0f} MB; {hits}")
    if dropped:
        lines.append(
            f"dropped  {dropped['empty']:,} objects with no area, {dropped['outside']:,} that left the picture"
        )
    job = Job(recipe, span) if span.starts else None
    if job and job.work:
        inputs, name = job.work.inputs, recipe.source.name(int(job.indices[0]))
        if inputs.encoded:
            fast = np.count_nonzero(inputs.table["index"]["size"])
            lines.append(f"decoder  pixfeed's for {fast} files of the next batch, Pillow for {len(job.indices) - fast}")
        lines.append(f"plan     for the next sample, {name} ({inputs.images.height[0]} x {inputs.images.width[0]}):")
        for number, view in enumerate(job.work.views):
            lines += [f"view     {number}"] * job.work.is_listed
            lines += [f"           {line}" for line in describe_row(view.plan, 0)]
    for item in recipe.route.rest:
        kind = "barrier " if steps_of(Barrier, [item.step]) else "then    "
        lines.append(f"{kind} {item}")
    return Text("\n".join(map(printable, lines)))
