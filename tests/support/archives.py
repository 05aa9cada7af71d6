"""Generated archives for the property tests, and a source that holds one in memory."""

from dataclasses import dataclass

from hypothesis import strategies as st

from tests.support.wheels import File, leftover_zip64, wheel_bytes
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.wheel import Wheel

NAME = "demo-1.0-py3-none-any.whl"
RECORD = "demo-1.0.dist-info/RECORD"


@dataclass
class Memory:
    """A source with chunks so small that every boundary falls somewhere."""

    data: bytes
    chunk: int = 1 << 20
    label: str = "memory"

    @property
    def size(self):
        return len(self.data)

    def read(self, start, stop):
        return self.data[start:stop]

    def stream(self, start, stop):
        return (self.data[at : min(at + self.chunk, stop)] for at in range(start, stop, self.chunk))


def opened(data, chunk=1 << 20):
    return Wheel(Memory(data, chunk), WheelName.parse(NAME))


paths = st.text('ab,"é漢 .', min_size=1, max_size=6).map(lambda name: f"demo/{name}x")
bodies = st.binary(max_size=300)
files = st.builds(File, bodies, st.sampled_from([0o100644, 0o100755]), st.booleans())


@st.composite
def archives(draw):
    members = draw(st.dictionaries(paths, files, max_size=6))
    faulty = draw(st.sets(st.sampled_from([*members, RECORD])))
    data = wheel_bytes(
        NAME,
        members,
        record_at=draw(st.integers(0, len(members) + 2)),
        piped=draw(st.booleans()),
        tweak=lambda member: member.filename in faulty and leftover_zip64(member),
    )
    return members, data + draw(st.sampled_from([b"", b"trailing"]))
