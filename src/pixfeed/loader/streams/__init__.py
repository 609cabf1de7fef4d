"""The order of a `Stream`.

`dealing` shares the shards out among the ranks, `lanes` reads several at once, `feed` shuffles what comes a block at a
time, and `order` makes an `Order` of that. All of the arithmetic is part of the seeded order.
"""
