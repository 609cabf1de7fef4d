"""A running average."""

from typing import Any


class AverageMeter:
    """The average over all items seen. `update` takes a total over n items, not their mean.

    >>> meter = pf.AverageMeter()
    >>> meter.update(6, 3)  # such as loss.item() * batch size, or the number of correct answers
    >>> meter.update(2, 1)
    >>> meter.val, meter.avg
    (2, 2.0)
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.val: Any = 0
        self.numerator: Any = 0
        self.denominator: Any = 0
        self.avg = 0.0

    def update(self, total: Any, n: Any = 1) -> None:
        # Plain numbers, so that a loss does not keep its graph alive and a narrow type cannot overflow.
        total, n = (value.item() if hasattr(value, "item") else value for value in (total, n))
        self.avg = float((self.numerator + total) / (self.denominator + n))
        self.val, self.numerator, self.denominator = total, self.numerator + total, self.denominator + n

    def __repr__(self) -> str:
        return f"AverageMeter(val={self.val}, avg={self.avg}, denominator={self.denominator})"
