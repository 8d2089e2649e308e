"""What a thread is ordered after, in a form that does not grow with the launch.

Every step has a time. A view maps timelines to times, and holds all that each one did before its
time. A thread and a block are timelines, but only their own block's views name them. What leaves
a block is published on a chain, each of whose publications includes the earlier ones. So one entry
stands for all the threads that have drawn a ticket or held a lock.
"""

from bisect import bisect
from collections.abc import Iterable
from dataclasses import dataclass, field
from operator import itemgetter


@dataclass(slots=True, eq=False, repr=False)
class Timeline:
    """A thread or a block."""

    # By chain: when it was published there, and the time up to which that covered it.
    published: dict["PublicationChain", list[tuple[int, int]]] = field(
        default_factory=dict, init=False
    )

    def is_published_in(self, view: "View", time: int) -> bool:
        """Whether the view has, through a chain, what this did at that time."""
        published = self.published
        for chain in view if len(view) < len(published) else published:
            if chain in published and chain in view:
                assert isinstance(chain, PublicationChain)
                marks = published[chain]
                at = bisect(marks, view[chain], key=itemgetter(0))
                if at and marks[at - 1][1] > time:
                    return True
        return False

    def publish(self, chain: "PublicationChain", now: int, until: int) -> None:
        marks = self.published.setdefault(chain, [])
        if not marks or marks[-1][1] < until:
            marks.append((now, until))


@dataclass(slots=True, eq=False)
class PublicationChain:
    latest: int = 0  # the time of its last publication


class View(dict[Timeline | PublicationChain, int]):
    """It is never changed once it is made, so threads can share one."""

    __slots__ = ()

    def __or__(self, other: "View") -> "View":  # type: ignore[override]
        if other is self or not other:
            return self
        if not self:
            return other
        newer = {key: time for key, time in other.items() if time > self.get(key, 0)}
        if not newer:
            return self
        joined = View(self)
        joined.update(newer)
        return joined

    def includes(self, other: "View") -> bool:
        """It may say no where only one chain's taking in another makes it so."""
        return all(
            time <= self.get(key, 0)
            or (isinstance(key, Timeline) and key.is_published_in(self, time - 1))
            for key, time in other.items()
        )


NOTHING = View()


def joined(views: Iterable[View]) -> View:
    """As `|` does, but in time that is linear in their number."""
    distinct = {id(view): view for view in views if view}
    if len(distinct) < 2:
        return next(iter(distinct.values()), NOTHING)
    whole = View()
    for view in distinct.values():
        for key, time in view.items():
            if time > whole.get(key, 0):
                whole[key] = time
    return whole


class Publisher:
    """Puts views on chains, for one launch.

    The `fence.sc` instructions of device scope form one chain, in the order in which they ran. It
    also takes in every other publication. PTX does not promise that, but it can only hide a fault
    on one schedule, and it lets one entry replace all older chains.
    """

    def __init__(self) -> None:
        self.fences = PublicationChain()

    def at_fence(self, view: View, now: int) -> None:
        for key, until in view.items():
            if isinstance(key, Timeline):
                key.publish(self.fences, now, until)

    def at_write(self, view: View, now: int) -> View:
        """A view that other blocks can use, with all that is in this one."""
        own = (key for key in view if isinstance(key, PublicationChain) and key is not self.fences)
        chain = next((key for key in own if view[key] == key.latest), None) or PublicationChain()
        for key, until in view.items():
            if isinstance(key, Timeline):
                key.publish(chain, now, until)
                key.publish(self.fences, now, until)
        published = self.chains_of(view)
        published[chain] = chain.latest = now
        return published

    def includes(self, view: View, other: View) -> bool:
        """Both have only chains."""
        fenced = view.get(self.fences, 0)
        return all(time <= fenced or time <= view.get(key, 0) for key, time in other.items())

    def chains_of(self, view: View) -> View:
        """A new view with only its chains, less those that its last `fence.sc` includes."""
        fenced = view.get(self.fences, 0)
        return View(
            {k: time for k, time in view.items() if time >= fenced and type(k) is PublicationChain}
        )
