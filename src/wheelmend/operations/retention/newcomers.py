"""What the wheels that came after a plan of retention need of the files that are to go."""

from collections.abc import Iterator

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelmend.index.read import Reader
from wheelmend.installers.choice import satisfies
from wheelmend.operations import release
from wheelmend.site.channel import Location
from wheelmend.threads import DIRECTORIES_AT_ONCE, in_parallel
from wheelmend.transaction.history import History
from wheelmend.transaction.records import Run
from wheelmend.wheel.wheel import Wheel


def new_needs(history: History, run: Run, reader: Reader) -> Iterator[str]:
    """Each requirement that only those files meet, as a clause."""
    channel = reader.site.channel(run.changes[0].location.channel)
    going = {each.key for each in run.changes}
    changed = (c.location for other in history.gone_live_since(run) for c in other.changes)
    wheels = {at for at in changed if at.is_wheel and at.channel == channel.name}
    users = [at for at in wheels if at.key not in going and not at.is_elsewhere]
    users = [at for at in users if run.projects - {at.file.project}]

    def requirements(at: Location) -> list[Requirement]:
        if not (found := reader.lookup(at)):
            return []
        return release.requirements_in(release.essentials_of(Wheel(found.open(), at.name)), at.name)

    for user, its in zip(users, in_parallel(requirements, users, DIRECTORIES_AT_ONCE), strict=True):
        for requirement in (e for e in its if canonicalize_name(e.name) in run.projects):
            project = canonicalize_name(requirement.name)
            links = release.links_for(reader, channel, user.variant, project)
            meeting = {k.file_key for k in links if satisfies([k.entry], requirement, user.name)}
            if meeting and meeting <= going:
                yield f"{user.key} has come, and needs {requirement}"
