"""Reused memory, against NumPy's fresh arrays."""

import numpy as np
import pytest
from helpers import assert_same

from pixfeed.system.pool import Pool

STRUCT = np.dtype([("number", np.int64), ("pair", np.float32, 2)])


@pytest.mark.parametrize("count", [0, 3, 10_000])
def test_tables_show_nothing_of_what_their_memory_held_before(count):
    pool = Pool(4)
    for _ in range(2):
        rows = [pool.zeros(count, STRUCT), pool.zeros(count, STRUCT)]
        assert_same(np.stack(rows), np.zeros((2, count), STRUCT))
        rows[0]["number"] = np.arange(count)
        rows[1]["pair"] = 7
        assert_same(pool.stacked(rows, count, STRUCT), np.stack(rows))
        del rows
