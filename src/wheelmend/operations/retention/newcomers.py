"""What the wheels that came after a plan of retention need of the files that are to go."""

from collections.abc import Iterator

from wheelmend.index.selection import ALL_VARIANTS, Selection
from wheelmend.operations.check.scope import Scope
from wheelmend.operations.retention.needs import needed
from wheelmend.operations.retention.stock import Stock
from wheelmend.transaction.history import History
from wheelmend.transaction.records import Run


def new_needs(history: History, run: Run) -> Iterator[str]:
    """Each as a clause. It reads the channel again only if a run has brought such a wheel."""
    channel = history.site.channel(run.changes[0].location.channel)
    changed = (c.location for other in history.gone_live_since(run) for c in other.changes)
    users = {at.file.project for at in changed if at.is_wheel and at.channel == channel.name}
    if not any(run.projects - {each} for each in users):
        return
    everything = Selection(channel.name, variants=(ALL_VARIANTS,))
    stock = Stock(Scope(history.site, channel, [everything]), history)
    keys = {each.key for each in run.changes}
    for release, why in needed(stock, [each for each in stock.files if each.at.key in keys]):
        yield f"{release.project} {release.version} has come to be spared, since {why}"
