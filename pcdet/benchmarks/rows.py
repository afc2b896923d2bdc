"""A benchmark's results."""

from dataclasses import dataclass

HEADER = f"{'':56}{'ours':>9} {'':14}{'baseline':>9}{'ratio':>8}"


@dataclass(frozen=True)
class Row:
    name: str
    value: float
    unit: str
    baseline: float | None = None
    """In the same unit."""
    note: str = ""

    @property
    def ratio(self) -> float | None:
        """Above 1 where we do better than the baseline."""
        if self.baseline is None:
            return None
        return self.value / self.baseline if self.unit.endswith("/s") else self.baseline / self.value

    def __str__(self) -> str:
        comparison = "" if self.baseline is None else f"{self.baseline:9.4g}{self.ratio:7.2f}×"
        return f"{self.name:56}{self.value:9.4g} {self.unit:14}{comparison:17}  {self.note}".rstrip()
