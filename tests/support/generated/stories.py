"""A story is a layout and some steps. This draws, plays, shrinks and prints them."""

import random
from dataclasses import dataclass, replace

from tests.support.generated import own_index, steps
from tests.support.generated.damage import Mend, Unmount
from tests.support.generated.layout import Layout
from tests.support.generated.play import Broken, Play

# Each story is a shuffled deck of these, so none lacks a kind of step for long.
DECK = (
    *(steps.Upload, steps.Reindex, steps.Fix, steps.Fix, steps.Reissue, steps.Reissue),
    *(steps.Relabel, steps.Add, steps.Promote, steps.Promote, steps.Yank, steps.Remove),
    *(steps.Rollback, steps.Rollback, steps.Rollback, steps.Rollback, steps.Look),
    *(steps.Upload, steps.Late, steps.Late, steps.Repeat, steps.Repeat, Mend, Unmount),
    *(own_index.Publish, own_index.Publish, own_index.CopyIn, own_index.Retire),
)


def _drawn_steps(chance, layout):
    """Most name a release that is likely there. A few name none, and are to be refused."""
    held = {("test", "1.0"), ("test", "1.1"), *[("stable", "1.0")] * bool(layout.released)}
    for kind in chance.sample(DECK, len(DECK)):
        tries = [kind.drawn(chance) for _ in range(3)]
        if issubclass(kind, steps.OnARelease):
            tries.sort(key=lambda step: (step.channel, step.version) not in held)
        yield (step := tries[0])
        if kind in (steps.Upload, steps.Promote):
            held.add(("test" if kind is steps.Upload else "stable", step.version))
        elif kind is steps.Remove:
            held.discard((step.channel, step.version))
    yield own_index.Vendor.drawn(chance)  # Last, since the owner's generator knows no such links.


class Story:
    def __init__(self, layout, *steps):
        self.layout, self.steps = layout, steps
        self.runs = []
        """Once it was played to its end: the steps that made a run."""

    @classmethod
    def drawn(cls, seed, known=(), *, bucket=False):
        """It is drawn before it is played, so any version of wheelmend meets the same story."""
        chance = random.Random(seed)
        layout = Layout.drawn(chance)
        if bucket:
            released = layout.released.replace("symlink", "link")
            layout = replace(layout, bucket=True, alias=False, released=released)
        story = cls(layout, *_drawn_steps(chance, layout))
        for each in known:
            story = each.avoided_in(story)
        return story

    def failure(self, folder, server=None, *, judged=0):
        """Plays it, and returns its Failure if any. The first `judged` steps install nothing."""
        with Play(self.layout, folder, server) as play:
            installers = play.installers
            for position, step in enumerate(self.steps):
                play.installers = installers if position >= judged else ()
                print(step)
                try:
                    step.play(play)
                except Broken as broken:
                    return Failure(Story(self.layout, *self.steps[: position + 1]), broken)
            self.runs = [each.step for each in play.runs]
        return None

    def without(self, position):
        return Story(self.layout, *self.steps[:position], *self.steps[position + 1 :])

    def simpler(self):
        """Yields the stories that have one thing less, those that save the most time first."""
        for kept in (each for each in (1, 2, 4, 8) if each < len(self.steps) - 1):
            yield Story(self.layout, *self.steps[-kept:])
        yield from map(self.without, range(len(self.steps) - 1))
        yield from (Story(layout, *self.steps) for layout in self.layout.simpler())
        for position, step in enumerate(self.steps):
            for plainer in step.simpler():
                yield Story(
                    self.layout, *self.steps[:position], plainer, *self.steps[position + 1 :]
                )

    def __repr__(self):
        return f"Story({', '.join(map(repr, (self.layout, *self.steps)))})"


@dataclass(frozen=True)
class Failure:
    story: Story
    """Up to the step that failed."""
    broken: Broken

    def shrunk(self, folder, server=None):
        """A failure of the same way, from which no step and no oddity can be taken."""
        unaided = self.story.failure(folder, server, judged=len(self.story.steps))
        needs_installs = not (unaided and unaided.broken.way == self.broken.way)
        smallest, stories, position, misses = self, list(self.story.simpler()), 0, 0
        while misses < len(stories):  # It goes round, since what was needed is likely needed still.
            story = stories[position := position % len(stories)]
            failure = story.failure(folder, server, judged=len(story.steps) - needs_installs)
            if failure and failure.broken.way == self.broken.way:
                smallest, stories, misses = failure, list(failure.story.simpler()), 0
            else:
                position, misses = position + 1, misses + 1
        return smallest

    def __str__(self):
        return f'{self.broken}\n\nAs a test:\n\n    Known("{self.broken.way}", {self.story!r}),'


@dataclass(frozen=True)
class Known:
    """A failure that is not mended yet."""

    way: str
    story: Story
    also: tuple = ()
    """Further kinds of step that fail in this way, for the same cause."""
    says: str | None = None
    """With this in the failure's text, it may be on any site, and after any steps."""
    spoils: str = ""
    """The layout's field whose value here makes all manner of steps fail. No story is given it."""

    def avoided_in(self, story):
        layout, name = story.layout, self.spoils
        if name and getattr(layout, name) == getattr(self.story.layout, name):
            layout = replace(layout, **{name: getattr(Layout(), name)})
        layout = layout if layout.is_possible else replace(layout, top_page=False, alias=False)
        return Story(layout, *story.steps)

    def explains(self, failure):
        """Whether it failed in this way, with all that this story has, and in its order."""
        *needed, ours = self.story.steps
        *earlier, theirs = failure.story.steps
        rest = map(type, earlier)
        has_the_same = failure.story.layout.has_oddities_of(self.story.layout) and all(
            type(step) in rest for step in needed
        )
        return (
            failure.broken.way == self.way
            and (theirs.has_oddities_of(ours) or type(theirs) in self.also)
            and (has_the_same if self.says is None else self.says in str(failure.broken))
        )


def play_past(known, story, folder, server=None):
    """Plays a story to its end, and returns it without the steps that failed in a known way.

    Any other failure is shrunk, and raised.
    """
    judged = 0
    while failure := story.failure(folder, server, judged=judged):
        if not any(each.explains(failure) for each in known):
            smallest = failure.shrunk(folder, server)
            assert any(each.explains(smallest) for each in known), str(smallest)
        judged = len(failure.story.steps) - 1
        story = story.without(judged)
    return story
