"""Sets that can be joined (union-find)."""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

Member = TypeVar("Member", bound=Hashable)


class DisjointSets(Generic[Member]):
    """Each member starts in a set of its own."""

    def __init__(self, joined: Iterable[tuple[Member, Member]] = ()) -> None:
        self._parents: dict[Member, Member] = {}
        for pair in joined:
            self.join(*pair)

    def root(self, member: Member) -> Member:
        while (parent := self._parents.get(member, member)) != member:
            self._parents[member] = member = self._parents.get(parent, parent)
        return member

    def together(self, first: Member, second: Member) -> bool:
        return self.root(first) == self.root(second)

    def join(self, first: Member, second: Member) -> None:
        self._parents[self.root(second)] = self.root(first)
