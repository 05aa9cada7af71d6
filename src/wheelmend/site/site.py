"""The site that a command works on. Its stores connect on first use."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from wheelmend.errors import AccessError, UsageError
from wheelmend.progress import SILENT, Reporter
from wheelmend.site.channel import Channel
from wheelmend.site.flags import StoreFlags
from wheelmend.site.tables import SiteFile
from wheelmend.spelling import suggest
from wheelmend.store.address import Address, BucketAddress, FolderAddress
from wheelmend.store.base import Store
from wheelmend.store.parts import HashedFile
from wheelmend.threads import Once


@dataclass(frozen=True)
class StoreSettings:
    """One store, as the site file and the flags give it."""

    address: Address
    vault: Address
    hosts: tuple[str, ...] = ()
    optional: bool = False

    @property
    def name(self) -> str:
        return self.address.name

    @property
    def missing_secrets(self) -> tuple[str, ...]:
        """The names of the store's credential variables if none of them is set, else nothing."""
        address = self.address
        lacking = isinstance(address, BucketAddress) and address.lacks_all_secrets
        return address.secrets if isinstance(address, BucketAddress) and lacking else ()

    def connect(self, *, is_mirror: bool) -> Store:
        """Makes the store for these settings, with its vault."""
        match self.address, self.vault:
            case BucketAddress() as address, BucketAddress() as vault:
                from wheelmend.store.s3 import Bucket

                return Bucket(address, vault, is_mirror=is_mirror)
            case FolderAddress() as folder, FolderAddress() as vault_folder:
                from wheelmend.store.folder import Folder

                return Folder(folder, vault_folder)
        raise AssertionError("load_site gives a store a vault of its own kind")


@dataclass(frozen=True)
class Site:
    """A static package index, and how this command reaches it."""

    file: SiteFile
    path: Path | None
    """The site file, as the user named it. None for the built-in site."""
    channels: Mapping[str, Channel]
    settings: tuple[StoreSettings, ...]
    """Of every store, the primary first, whether or not this command reaches it."""
    flags: StoreFlags = StoreFlags()  # noqa: RUF009 - it is frozen
    work_dir: Path | None = None
    reporter: Reporter = SILENT
    is_dry_run: bool = False
    """Whether the command has promised to write nothing, not even a cache."""
    full_urls: dict[str, str] = field(default_factory=dict)
    """The URLs that another index gave, by their form with no password and no query.

    Only that form is shown or stored.
    """
    hashed_files: dict[str, HashedFile] = field(default_factory=dict)
    """By path: the local files that a plan has hashed, so that staging need not do it again."""
    once: Once = field(default_factory=Once)
    """For the connections to buckets that are none of its stores."""

    @property
    def origin(self) -> str:
        """What messages call the site file."""
        return str(self.path or "the built-in site")

    def channel(self, name: str) -> Channel:
        """The channel of that name. Raises UsageError, with a suggestion, if there is none."""
        if name not in self.channels:
            raise UsageError(
                f"There is no channel {name!r} in {self.origin}.", suggest(name, self.channels)
            )
        return self.channels[name]

    def channel_at(self, key: str) -> Channel | None:
        """The channel whose folders of wheels hold this key; of several, the innermost."""
        holding = [each for each in self.channels.values() if each.variant_at(key) is not None]
        return max(
            holding, key=lambda each: len(each.wheels.root if each.wheels else ""), default=None
        )

    def holder_of(self, key: str, channel: Channel) -> Channel:
        """For a file that this channel lists: another one, if it lies in that one's folders."""
        holder = self.channel_at(key) if channel.wheels else None
        return holder if holder and holder.wheels != channel.wheels else channel

    @property
    def has_provenance(self) -> bool:
        """Whether any wheel may have a record. Channels can share their wheels."""
        return any(each.settings.provenance is not None for each in self.channels.values())

    @cached_property
    def second_names(self) -> dict[str, str]:
        """The variants that are symbolic links, such as `test/latest/`, with their real folders."""
        patterns = (pattern for each in self.channels.values() for pattern in each.patterns)
        roots = {each.root for each in patterns if each.text.startswith(f"{each.root}{{variant}}")}
        address = self.settings[0].address
        return {name: real for root in roots for name, real in address.second_names(root).items()}

    @cached_property
    def primary(self) -> Store:
        return self.settings[0].connect(is_mirror=False)

    @cached_property
    def mirrors(self) -> tuple[Store, ...]:
        """The mirrors that this command reaches. It warns of any that lacks credentials."""
        for mirror in () if self.flags.no_r2 else self.left_out:
            self.reporter.warn(
                f"{mirror.name.upper()} is skipped: none of {', '.join(mirror.missing_secrets)} "
                "is set. Set them and run again to update it too, or pass --no-r2."
            )
        reached = (each for each in self.settings[1:] if each not in self.left_out)
        return tuple(each.connect(is_mirror=True) for each in reached)

    @property
    def left_out(self) -> list[StoreSettings]:
        """The mirrors that this command does not reach."""
        return [each for each in self.settings[1:] if self.flags.no_r2 or each.missing_secrets]

    @property
    def stores(self) -> tuple[Store, ...]:
        """The primary, then the mirrors that this command reaches."""
        return (self.primary, *self.mirrors)

    @cached_property
    def public_url(self) -> str:
        """Where users reach the primary store, with no slash at its end. It may be empty."""
        if self.flags.public_url is not None:
            return self.flags.public_url
        if self.path is None and self.file.public_url:
            from wheelmend.store.s3_client import is_aws

            # Another endpoint has a bucket of the same name, which that URL does not serve.
            return self.file.public_url if is_aws() else ""
        return self.file.public_url

    @cached_property
    def can_read_primary(self) -> bool:
        """Whether the primary store can be read. If not, reading goes through the public URL."""
        try:
            self.primary.listing(min(next(iter(self.channels.values())).roots), limit=1)
        except AccessError as error:
            if not self.public_url:
                raise
            self.reporter.note(f"{error.cause} Reading through {self.public_url}.")
            return False
        return True

    @property
    def command_words(self) -> list[str]:
        """The flags with which another command reaches the same stores."""
        return [*(["--config", str(self.path)] if self.path else []), *self.flags.words()]
