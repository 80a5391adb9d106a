"""Sets that can be joined (union-find)."""

from collections.abc import Hashable
from typing import Generic, TypeVar

Member = TypeVar("Member", bound=Hashable)


class DisjointSets(Generic[Member]):
    """Each member starts in a set of its own."""

    def __init__(self) -> None:
        self._parents: dict[Member, Member] = {}
        self._first_with: dict[Hashable, Member] = {}

    def root(self, member: Member) -> Member:
        while (parent := self._parents.get(member, member)) != member:
            self._parents[member] = member = self._parents.get(parent, parent)
        return member

    def together(self, first: Member, second: Member) -> bool:
        return self.root(first) == self.root(second)

    def join(self, first: Member, second: Member) -> None:
        self._parents[self.root(second)] = self.root(first)

    def join_by(self, sign: Hashable, member: Member) -> None:
        """Join all the members that are given with one sign."""
        self.join(self._first_with.setdefault(sign, member), member)
