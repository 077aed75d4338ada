"""What people have said of whole episodes."""

from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict


class Opinions(BaseModel):
    """`opinions.json`. Every good episode is preferred to every bad one."""

    model_config = ConfigDict(frozen=True)
    good: list[int] = []
    bad: list[int] = []
    preferred: list[tuple[int, int]] = []
    """The better episode, then the worse."""

    @property
    def episodes(self) -> set[int]:
        return {*self.good, *self.bad, *(number for pair in self.preferred for number in pair)}

    def of(self, number: int) -> str:
        """Return what was said of an episode."""
        words = ["good"] * (number in self.good) + ["bad"] * (number in self.bad)
        return ", ".join(words + [f"better than {worse}" for better, worse in self.preferred if better == number])

    def changed(
        self,
        good: Iterable[int] = (),
        bad: Iterable[int] = (),
        preferred: Iterable[tuple[int, int]] = (),
        unmarked: Iterable[int] = (),
    ) -> "Opinions":
        """Return these with later ones, which replace any that they contradict."""
        good, bad, preferred, unmarked = set(good), set(bad), set(preferred), set(unmarked)
        kept = {pair for pair in self.preferred if pair[::-1] not in preferred and not unmarked & set(pair)}
        return Opinions(
            good=sorted(set(self.good) - bad - unmarked | good),
            bad=sorted(set(self.bad) - good - unmarked | bad),
            preferred=sorted(kept | preferred),
        )
