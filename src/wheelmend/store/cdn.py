"""The interface to a CDN's purge."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

_PROBE = "wheelmend-purge-probe"


class Cdn(ABC):
    """A cache in front of some of a site's hosts. It connects on first use."""

    def __init__(self, name: str, origins: Sequence[str]) -> None:
        self.name = name
        """What messages call it."""
        self.origins = tuple(origins)
        """The scheme and host of each address that it serves, such as `https://example.org`."""

    def serves(self, url: str) -> bool:
        return url.startswith(tuple(f"{origin}/" for origin in self.origins))

    @abstractmethod
    def purge(self, urls: Sequence[str]) -> Iterator[float | None]:
        """Yields whenever it has to wait, with the seconds if it knows them, until all is purged.

        It never sleeps, so that one thread can drive several. Raises StoreError if it fails.
        """

    def require_secrets(self) -> None:  # noqa: B027 - boto3 finds its own
        """Raises AccessError if a variable that it needs is not set. It sends no request."""

    def check_credentials(self) -> None:
        """Begins to purge a URL that nobody uses, and raises StoreError if that is refused."""
        next(self.purge(self._probe_urls), None)

    @property
    def _probe_urls(self) -> list[str]:
        return [f"{origin}/{_PROBE}" for origin in self.origins]
