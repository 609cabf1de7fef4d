"""`AverageMeter`: the running average of a loss or a score, for training loops."""

from typing import Any


def _plain_number(value: Any) -> Any:
    """Take the number out of a tensor or a NumPy scalar, so that no graph stays alive and no narrow type overflows."""
    return value.item() if hasattr(value, "item") else value


class AverageMeter:
    """Keeps the average over all items seen. `update` takes a total over n items, not their mean.

    `avg` is the average, which is `numerator / denominator`, and `val` is the latest total.

    >>> meter = pf.AverageMeter()
    >>> meter.update(6, 3)  # such as loss.item() * batch size, or the number of correct answers
    >>> meter.update(2, 1)
    >>> meter.val, meter.avg
    (2, 2.0)
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget all the items seen.

        >>> meter = pf.AverageMeter()
        >>> meter.update(6, 3)
        >>> meter.reset()
        >>> meter
        AverageMeter(val=0, avg=0.0, denominator=0)
        """
        self.val: Any = 0
        self.numerator: Any = 0
        self.denominator: Any = 0
        self.avg = 0.0

    def update(self, total: Any, n: Any = 1) -> None:
        """Count some more items.

        Args:
            total: The sum of their values, as a number or a tensor with one element. For a mean loss, pass
                `loss * batch_size`.
            n: How many items there are.

        >>> meter = pf.AverageMeter()
        >>> meter.update(0.25 * 8, n=8)
        >>> meter.avg
        0.25
        """
        total = _plain_number(total)
        numerator = self.numerator + total
        denominator = self.denominator + _plain_number(n)
        self.avg = float(numerator / denominator)  # first, so that an error leaves the meter as it was
        self.val = total
        self.numerator = numerator
        self.denominator = denominator

    def __repr__(self) -> str:
        return f"AverageMeter(val={self.val}, avg={self.avg}, denominator={self.denominator})"
