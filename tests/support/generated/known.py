"""The faults that the sequences have found, grouped by cause.

Each one in KNOWN is a test that must fail. Once it passes, move its story to MENDED.
"""

from tests.support.generated.damage import Mend, Unmount
from tests.support.generated.layout import Layout
from tests.support.generated.own_index import CopyIn, Publish, Retire, Vendor
from tests.support.generated.steps import (
    Add,
    Fix,
    Late,
    Look,
    Promote,
    Reissue,
    Relabel,
    Remove,
    Rollback,
    Upload,
    Yank,
)
from tests.support.generated.stories import Known, Story

MENDED = [
    Story(Layout(generates=True), Remove(), CopyIn(), Rollback(), Look()),
    Story(Layout(generates=True), Reissue(), Rollback()),
    Story(Layout(generates=True), CopyIn(manner="twice")),
    Story(Layout(released="symlink"), Retire(manner="in steps")),
    Story(Layout(released="symlink", generates=True), Promote(manner="saved"), CopyIn(), Late()),
    Story(
        Layout(mirror=True, links="absolute", names_public_url=False), Look(command="check --fix")
    ),
    *(
        Story(
            Layout(released="link", immutable=True),
            Reissue(channel=channel, version="1.0"),
            Rollback(),
            Reissue(version="1.0", line="b"),
        )
        for channel in ("test", "stable")
    ),
    Story(
        Layout(cache="named", sidecars=True),
        Mend(damage="lost sidecar", manner="with a failed purge"),
    ),
    Story(
        Layout(),
        Fix(version="1.0"),
        Reissue(version="1.0", manner="saved"),
        Upload(version="1.0"),
        Late(),
    ),
    Story(
        Layout(), Fix(), Fix(line="b"), Promote(), Rollback(back=1), Rollback(back=3, cascade=True)
    ),
    Story(Layout(shared_folder=True), Promote(), Reissue(), Rollback(back=1, cascade=True)),
    Story(Layout(shared_folder=True), Promote(), Remove(), Rollback(back=1)),
    Story(Layout(shared_folder=True, immutable=True), Promote(), Rollback(), Upload(), Promote()),
    Story(
        Layout(variants="cross-linked"),
        Promote(variant="cpu"),
        Reissue(channel="stable"),
        Promote(variant="cu130"),
        Fix(channel="stable"),
    ),
    Story(Layout(), Yank(manner="saved"), Reissue(), Late()),
    Story(
        Layout(links="absolute", released="copy", names_public_url=False), Promote(version="1.0")
    ),
    Story(Layout(cache="named"), Remove()),
    Story(Layout(cache="named"), Remove(manner="in steps")),
    Story(Layout(cache="named", encoding="json"), Yank()),
    Story(Layout(cache="named"), Promote(), Rollback(manner="with a failed purge")),
    Story(Layout(cache="unnamed"), Fix(), Rollback()),
    Story(
        Layout(links="from root", prefix=True, names_public_url=False), Look(command="check --fix")
    ),
    Story(Layout(), Unmount()),
    Story(Layout(cache="named"), Mend(manner="with a failed purge")),
    Story(Layout(cache="named"), Mend(by_refresh=True, manner="killed")),
    Story(Layout(cache="unnamed"), Remove(version="1.0"), Mend(damage="lost file")),
    Story(Layout(cache="named", url_flag=True), Fix()),
    Story(Layout(cache="named", variants="labelled", lower_escapes=True), Fix(manner="in steps")),
    Story(Layout(), Fix(), Rollback(manner="killed and aborted")),
    Story(Layout(), Fix(), Rollback(), Rollback()),
    # Which pages link to a file is read, and not predicted.
    Story(Layout(variants="cross-linked"), Fix()),
    Story(Layout(variants="cross-linked"), Yank()),
    Story(Layout(variants="cross-linked"), Reissue(variant="cu130")),
    Story(Layout(released="link", immutable=True), Fix(version="1.0")),
    Story(Layout(released="link"), Yank(channel="stable", version="1.0")),
    Story(Layout(released="link"), Promote(version="1.0")),
    Story(Layout(released="link"), Relabel(channel="stable", version="1.0"), Remove(version="1.0")),
    Story(
        Layout(released="link"),
        Reissue(channel="stable", version="1.0"),
        Reissue(version="1.0", first_tag=True),
    ),
    # A symbolic link is no file of its own.
    Story(Layout(released="symlink"), Remove(version="1.0")),
    Story(Layout(variants="unlabelled", alias=True), Fix()),
    Story(
        Layout(released="symlink", sidecars=True),
        Fix(channel="stable", version="1.0"),
        Remove(version="1.0"),
    ),
    Story(Layout(cache="named", variants="labelled", alias=True, lower_escapes=True), Fix()),
    Story(Layout(released="symlink"), Remove(version="1.0"), Rollback(), Rollback(), Rollback()),
    Story(Layout(released="symlink", sidecars=True), Remove(version="1.0"), Rollback()),
    Story(Layout(released="symlink"), Remove(version="1.0", manner="twice")),
    # A file in a folder that channels share is on those that list it.
    Story(Layout(shared_folder=True), Promote()),
    Story(Layout(shared_folder=True), Yank(channel="stable")),
    Story(Layout(shared_folder=True, immutable=True), Reissue(channel="stable"), Remove()),
    Story(
        Layout(variants="unlabelled", shared_folder=True),
        Promote(),
        Reissue(),
        Yank(variant="cu130"),
        Promote(),
    ),
    # A version is found in any spelling.
    Story(Layout(twin="respelled"), Fix()),
    Story(Layout(padded=True), Relabel(), Promote()),
    # A file need not be a plain wheel.
    Story(Layout(mirror=True, sdists=True), Mend(damage="new mirror")),
    Story(Layout(twin="variant label"), Remove()),
    Story(Layout(sdists=True), Mend(damage="lost file", to_sdist=True)),
    # A list of projects is a page like the others.
    Story(Layout(lists=True), Add()),
    Story(Layout(variants="labelled", encoding="both", lists=True), Look()),
    Story(Layout(variants="labelled", encoding="both", lists=True), Mend()),
    Story(
        Layout(variants="labelled", top_page=True, released="copy", lists=True),
        Promote(),
        Rollback(),
    ),
    # What a link says of its bytes, or of its release, goes with them.
    Story(Layout(attested=True), Fix()),
    Story(Layout(attested=True), Promote()),
    Story(Layout(dated=True), Fix()),
    Story(Layout(mirror=True, dated=True), Mend(damage="lost link")),
    Story(Layout(dated=True), Promote()),
    Story(Layout(python="narrower"), Promote()),
    Story(Layout(links="absolute", python="stated", names_public_url=False), Promote()),
    Story(Layout(python="narrower"), Look(command="check --fix")),
    Story(
        Layout(links="absolute", released="copy", encoding="json", names_public_url=False),
        Promote(),
    ),
    Story(
        Layout(links="from root", prefix=True, variants="unlabelled", names_public_url=False),
        Relabel(),
    ),
    # Pages are compared with each other.
    Story(Layout(encoding="both"), Mend(damage="lost link")),
    Story(Layout(encoding="both"), Mend(damage="half yank")),
    Story(Layout(mirror=True), Mend(damage="half yank")),
    Story(Layout(), Mend(damage="second link")),
    # A rollback goes by what is there, and what was.
    Story(Layout(), Remove(manner="in steps, with new pages between"), Rollback()),
    Story(Layout(), Fix(manner="in steps, with new pages between"), Rollback()),
    Story(Layout(sdists=True), Remove(), Rollback()),
    Story(Layout(), Yank(), Upload(), Rollback()),
    Story(Layout(), Yank(), Fix(), Rollback(back=1)),
    Story(
        Layout(released="link", names_wheels=False),
        Promote(),
        Yank(channel="stable", manner="saved"),
        Rollback(),
        Reissue(),
        Rollback(),
        Late(),
    ),
    Story(Layout(twin="variant label"), Retire()),
    Story(Layout(mirror=True, sidecars=True, provenance=True), Relabel()),
    Story(
        Layout(mirror=True, links="from root", prefix=True, names_public_url=False),
        Look(command="check --fix"),
    ),
    Story(Layout(shared_folder=True), Promote(manner="saved"), Fix(), Promote()),
    Story(
        Layout(),
        *(Reissue(version="1.0"), Fix(version="1.0", manner="saved"), Rollback()),
        *(Upload(version="1.0"), Rollback(), Late()),
    ),
    Story(Layout(released="link", generates=True), Promote(), CopyIn(), Rollback(), Rollback()),
    Story(Layout(generates=True), Fix(), Rollback(), Yank(), Rollback(back=2)),
    Story(
        Layout(),
        *(Reissue(line="b"), Reissue(), Publish(version="1.1", replaces=True)),
        *(Mend(damage="lost file"), Fix()),
    ),
    Story(Layout(immutable=True), Vendor()),
    Story(Layout(), Vendor(order="link yank copy", promotes=True)),
    Story(Layout(), Vendor(order="link save yank commit")),
    Story(Layout(), Vendor(order="save link commit yank")),
    Story(
        Layout(released="link"),
        *(Fix(version="1.0"), Reissue(channel="stable", version="1.0", line="b")),
        Rollback(back=1),
    ),
]

KNOWN: list[Known] = []
