"""Where a store is, and how to reach it. Nothing here connects or holds a secret."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from wheelmend.errors import AccessError

Vendor = Literal["s3", "r2"]


@dataclass(frozen=True)
class BucketAddress:
    """A bucket, or the part of one under a prefix."""

    name: str
    """The store's name."""
    bucket: str
    prefix: str
    """Empty, or ending in a slash."""
    setting: str
    """The flag or key that names the bucket, for messages."""
    vendor: Vendor = "s3"
    credentials: str = ""
    """What the names of its variables start with. Empty for boto3's own credentials."""
    endpoint: str = ""
    region: str = ""
    public_read: bool = False
    """Whether a file gets that ACL when there is no other file to take its ACL from."""

    @property
    def secrets(self) -> tuple[str, ...]:
        """The variables that must be set."""
        account = ("ACCOUNT_ID",) if self.vendor == "r2" and not self.endpoint else ()
        names = (*account, "ACCESS_KEY_ID", "SECRET_ACCESS_KEY") if self.credentials else ()
        return tuple(f"{self.credentials}_{name}" for name in names)

    @property
    def lacks_all_secrets(self) -> bool:
        """Whether none of its variables is set. Empty counts as unset, as in a workflow."""
        names = (*self.secrets, f"{self.credentials}_ENDPOINT_URL")
        return bool(self.secrets) and not any(os.environ.get(name, "").strip() for name in names)

    def _variable(self, name: str) -> str:
        return os.environ.get(f"{self.credentials}_{name}", "").strip()

    def client_arguments(self) -> dict[str, Any]:
        """The arguments for a boto3 client. Raises AccessError if a variable is missing."""
        region = self.region or ("auto" if self.vendor == "r2" else None)
        arguments = {"endpoint_url": self.endpoint or None, "region_name": region}
        if not self.credentials:
            return arguments
        endpoint = self._variable("ENDPOINT_URL") or self.endpoint
        needed = (name for name in self.secrets if not (endpoint and name.endswith("ACCOUNT_ID")))
        if missing := [name for name in needed if not os.environ.get(name, "").strip()]:
            raise AccessError(
                f"The {self.name.upper()} credentials are incomplete: "
                f"{' and '.join(missing)} not set.",
                f"Set all of {', '.join(self.secrets)}. To leave the mirrors alone, pass --no-r2.",
            )
        if self.vendor == "r2" and not endpoint:
            if not re.fullmatch(r"[A-Za-z0-9-]+", account := self._variable("ACCOUNT_ID")):
                raise AccessError(
                    f"{self.credentials}_ACCOUNT_ID is not an account id.",
                    f"Set it to the bare id; a whole URL goes in {self.credentials}_ENDPOINT_URL.",
                )
            endpoint = f"https://{account}.r2.cloudflarestorage.com"
        return arguments | {
            "endpoint_url": endpoint or None,
            "aws_access_key_id": self._variable("ACCESS_KEY_ID"),
            "aws_secret_access_key": self._variable("SECRET_ACCESS_KEY"),
            "aws_session_token": self._variable("SESSION_TOKEN") or None,
        }

    def second_names(self, folder: str) -> dict[str, str]:
        """A bucket has no symbolic links."""
        return {}

    def folder_of(self, other: "Address") -> str | None:
        """The folder of this store that `other` names. None if it lies outside."""
        if not isinstance(other, BucketAddress) or other.bucket != self.bucket:
            return None
        return other.prefix[len(self.prefix) :] if other.prefix.startswith(self.prefix) else None

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.prefix}".rstrip("/")


@dataclass(frozen=True)
class FolderAddress:
    """A folder on this machine."""

    name: str
    """The store's name."""
    path: Path
    """Absolute, with no symbolic link in it."""
    setting: str
    """The key that names the folder, for messages."""

    def second_names(self, folder: str) -> dict[str, str]:
        """The symbolic links in a folder that lead beside them, to a folder that may be gone."""
        found, parent = {}, Path(os.path.realpath(self.path / folder))
        with suppress(OSError), os.scandir(parent) as entries:
            for entry in (each for each in entries if each.is_symlink() and not each.is_file()):
                if (target := Path(os.path.realpath(entry))).parent == parent:
                    found[f"{folder}{entry.name}/"] = f"{folder}{target.name}/"
        return found

    def folder_of(self, other: "Address") -> str | None:
        """Always None: a site whose backups lie in a folder store is refused when it is loaded."""
        return None

    def __str__(self) -> str:
        return str(self.path)


Address = BucketAddress | FolderAddress
