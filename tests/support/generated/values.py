"""Layouts and steps are plain values, which are drawn, made simpler, and printed as code."""

from dataclasses import dataclass, field, fields, replace


def one_of(plainest, *others, odds=0.25):
    """A field that is one of `others` with these odds."""
    return field(default=plainest, metadata={"others": others, "odds": odds})


class Value:
    def __init_subclass__(cls):
        dataclass(frozen=True, repr=False)(cls)

    @classmethod
    def drawn(cls, chance):
        """Each field has a stream of its own, so a new field leaves the others as they were."""
        value, seed = cls(), chance.random()
        for each in fields(cls):
            own = type(chance)(f"{seed} {each.name}")
            if own.random() < each.metadata["odds"]:
                odder = replace(value, **{each.name: own.choice(each.metadata["others"])})
                value = odder if odder.is_possible else value
        return value

    @property
    def is_possible(self):
        return True

    @property
    def oddities(self):
        """The fields that are not at their plainest."""
        return {
            f.name: value for f in fields(self) if (value := getattr(self, f.name)) != f.default
        }

    def simpler(self):
        """Yields itself with one oddity less."""
        for each in (each for each in fields(self) if each.name in self.oddities):
            if (plainer := replace(self, **{each.name: each.default})).is_possible:
                yield plainer

    def has_oddities_of(self, other):
        return type(self) is type(other) and other.oddities.items() <= self.oddities.items()

    def __repr__(self):
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.oddities.items())
        return f"{type(self).__name__}({arguments})".replace("'", '"')
