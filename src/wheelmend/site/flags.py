"""The store flags and their variables, which override the site file."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace

from wheelmend.errors import UsageError
from wheelmend.store.address import Address, BucketAddress


@dataclass(frozen=True)
class StoreFlags:
    """The flags that override the site file. A field is None if its flag was not given."""

    bucket: str | None = None
    r2_bucket: str | None = None
    backup_bucket: str | None = None
    backup_prefix: str | None = None
    r2_backup_bucket: str | None = None
    r2_backup_prefix: str | None = None
    public_url: str | None = None
    no_r2: bool | None = None

    def words(self) -> Iterator[str]:
        """The flags that were given, as the words of a command line."""
        for field in fields(self):
            value = getattr(self, field.name)
            if value not in (None, False):
                yield f"--{field.name.replace('_', '-')}"
                yield from [] if value is True else [value]

    def for_builtin_site(self) -> "StoreFlags":
        """The flags as they apply to the built-in site.

        R2_BUCKET_NAME is the variable of that site's indexer, so it must not redirect any other
        site.
        """
        return replace(
            self, r2_bucket=self.r2_bucket or os.environ.get("R2_BUCKET_NAME", "").strip() or None
        )

    def of_primary(self) -> "OneStoresFlags":
        return OneStoresFlags("--", self.bucket, self.backup_bucket, self.backup_prefix)

    def of_mirror(self) -> "OneStoresFlags":
        return OneStoresFlags("--r2-", self.r2_bucket, self.r2_backup_bucket, self.r2_backup_prefix)


@dataclass(frozen=True)
class OneStoresFlags:
    """The three flags that apply to one store."""

    start: str = ""
    """What their names start with. Empty for a store that has no flags."""
    bucket: str | None = None
    backup_bucket: str | None = None
    backup_prefix: str | None = None

    @property
    def any_given(self) -> bool:
        return any((self.bucket, self.backup_bucket, self.backup_prefix))

    def store(self, address: Address) -> Address:
        """The store's address, with the bucket flag applied."""
        if not self.bucket:
            return address
        bucket, _, prefix = self.bucket.partition("/")
        setting = f"{self.start}bucket"
        if not isinstance(address, BucketAddress):
            address = BucketAddress(address.name, bucket, "", setting)
        prefix = f"{prefix}/" if prefix else address.prefix
        return replace(address, bucket=bucket, prefix=prefix, setting=setting)

    def vault(self, address: Address) -> Address:
        """The address of the store's backups, with the backup flags applied."""
        if not (self.backup_bucket or self.backup_prefix):
            return address
        if not isinstance(address, BucketAddress):
            raise UsageError(
                f"The store {address.name} is a folder, so the {self.start}backup-* flags do not "
                "apply to it.",
                'Set its "backups" in the site file.',
            )
        return replace(
            address,
            bucket=self.backup_bucket or address.bucket,
            prefix=self.backup_prefix or address.prefix,
            setting=f"{self.start}backup-bucket" if self.backup_bucket else address.setting,
        )
