"""The faults that the sequences have found, and that are not mended yet, grouped by cause.

Each is a test that must fail. Once it passes, move its story to MENDED.
"""

from tests.support.generated.damage import Mend, Unmount
from tests.support.generated.layout import Layout
from tests.support.generated.steps import (
    Add,
    Fix,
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
]

_CROSS_LINKED = Layout(variants="cross-linked")
_SHARED = Layout(shared_folder=True)
_LINKED = Layout(released="link")
_JSON_LISTS = Layout(variants="labelled", encoding="both", lists=True)

KNOWN = [
    # Which pages link to a file is predicted, and not read.
    Known("wrong hash", Story(_CROSS_LINKED, Fix()), spoils="variants"),
    Known("a link is not yanked", Story(_CROSS_LINKED, Yank())),
    Known("refused", Story(_CROSS_LINKED, Reissue(variant="cu130"))),
    Known("a release broke", Story(Layout(released="link", immutable=True), Fix(version="1.0"))),
    Known("refused", Story(_LINKED, Yank(channel="stable", version="1.0")), spoils="released"),
    Known("listed twice", Story(_LINKED, Promote(version="1.0"))),
    # A symbolic link is taken for a file of its own.
    Known("dead link", Story(Layout(released="symlink"), Remove(version="1.0"))),
    Known(
        "a refusal wrote", Story(Layout(variants="unlabelled", alias=True), Fix()), spoils="alias"
    ),
    Known(
        "wrong sidecar",
        Story(
            Layout(released="symlink", sidecars=True),
            Fix(channel="stable", version="1.0"),
            Remove(version="1.0"),
        ),
    ),
    # A file in a folder that channels share is taken to be on each of them.
    Known("a change with no run", Story(_SHARED, Promote()), spoils="shared_folder"),
    Known("another link changed", Story(_SHARED, Yank(channel="stable"))),
    Known(
        "a release broke",
        Story(Layout(shared_folder=True, immutable=True), Reissue(channel="stable"), Remove()),
    ),
    # Only the usual spelling of a version is found, if there is one.
    Known("the fix is missing", Story(Layout(twin="respelled"), Fix()), spoils="twin"),
    Known(
        "a wheel stayed behind", Story(Layout(padded=True), Relabel(), Promote()), spoils="padded"
    ),
    # Only a plain wheel is a file.
    Known(
        "left unmended with exit status 0",
        Story(Layout(mirror=True, sdists=True), Mend(damage="new mirror")),
    ),
    Known(
        "a removed wheel is still listed",
        Story(Layout(twin="variant label"), Remove()),
        spoils="twin",
    ),
    Known("not mended", Story(Layout(sdists=True), Mend(damage="lost file", to_sdist=True))),
    # A list of projects is not a page like the others.
    Known("wrong list of projects", Story(Layout(lists=True), Add())),
    Known("a false alarm", Story(_JSON_LISTS, Look()), says="is no list of files"),
    Known("not mended", Story(_JSON_LISTS, Mend()), says="is no list of files"),
    Known(
        "not back byte for byte",
        Story(
            Layout(variants="labelled", top_page=True, released="copy", lists=True),
            Promote(),
            Rollback(),
        ),
        says="stable/index.",
    ),
    # What a link says of its bytes, or of its release, does not go with them.
    Known("void attestation", Story(Layout(attested=True), Fix())),
    Known("a link lost its provenance", Story(Layout(attested=True), Promote())),
    Known("new bytes have the old upload time", Story(Layout(dated=True), Fix())),
    Known(
        "left unmended with exit status 0",
        Story(Layout(mirror=True, dated=True), Mend(damage="lost link")),
        says="stores disagree",
    ),
    Known("a link lost its upload time", Story(Layout(dated=True), Promote())),
    Known(
        "a link lost its requires-python",
        Story(Layout(python="narrower"), Promote()),
        spoils="python",
    ),
    Known(
        "a link lost its requires-python",
        Story(Layout(links="absolute", python="stated", names_public_url=False), Promote()),
    ),
    Known("a sound site changed", Story(Layout(python="narrower"), Look(command="check --fix"))),
    Known(
        "no size",
        Story(
            Layout(released="copy", encoding="json", links="absolute", names_public_url=False),
            Promote(),
        ),
        also=(Add, Reissue, Relabel),
        says="",
    ),
    # Pages are not compared with each other.
    Known("check saw nothing", Story(Layout(encoding="both"), Mend(damage="lost link"))),
    Known("check saw nothing", Story(Layout(encoding="both"), Mend(damage="half yank"))),
    Known("check saw nothing", Story(Layout(mirror=True), Mend(damage="half yank"))),
    Known("check saw nothing", Story(Layout(), Mend(damage="second link"))),
    # A link that comes back is placed by a guess.
    Known(
        "not back byte for byte",
        Story(Layout(sdists=True), Remove(), Rollback()),
        says="/demo-pkg/index.",
    ),
    # A run knows nothing of what came before or after it.
    Known("wrong report", Story(Layout(), Yank(), Upload(), Rollback())),
    Known("wrong report", Story(Layout(), Yank(), Fix(), Rollback(back=1))),
]
