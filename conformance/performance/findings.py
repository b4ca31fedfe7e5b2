"""What an experiment reports."""

from dataclasses import dataclass


@dataclass
class Finding:
    what: str
    value: float
    unit: str
    detail: str = ""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def missed(self) -> bool:
        too_low = self.at_least is not None and self.value < self.at_least
        return too_low or (self.at_most is not None and self.value > self.at_most)

    def row(self) -> str:
        bounds = [("at least", self.at_least), ("at most", self.at_most)]
        target = "".join(
            f"{word} {bound:,}{self.unit}" for word, bound in bounds if bound is not None
        )
        is_whole = self.value >= 20 or isinstance(self.value, int)
        number = f"{self.value:,.0f}" if is_whole else f"{self.value:.2f}"
        cells = [self.what, number + self.unit, target + (": MISSED" if self.missed else "")]
        return f"| {' | '.join(cells)} | {self.detail} |"


def ratio(what: str, ours: float, baseline: float, at_least: float | None = None) -> Finding:
    detail = f"{ours:,.0f} against {baseline:,.0f} a second"
    return Finding(what, ours / baseline, "x", detail, at_least)
