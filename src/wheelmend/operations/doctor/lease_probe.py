"""Rehearses the lease, on a file of doctor's own, so that no run has to wait for it."""

from wheelmend.errors import StoreError
from wheelmend.store.probes.place import Place
from wheelmend.transaction.lease import SECONDS_TO_EXPIRE, Holder, Lease


def lease(vault: Place) -> str:
    """Takes, contests, renews and releases one."""
    key = vault.put("lease", b"{}")
    first, second = (Lease(vault.store, key, Holder.this_command()) for _ in range(2))
    with vault.writing():
        is_sound = first.take() is None
        age = vault.store.age(key)
        if age is None or abs(age) > SECONDS_TO_EXPIRE / 2:
            raise StoreError(
                f"By the store's clock, a new file in {vault.label} is {age or 0:.0f} s old.",
                "Check the clocks of the store's servers, and of any proxy in front of them.",
            )
        is_sound = is_sound and second.take() is not None and first.renew() is None
        first.release()
        is_sound = is_sound and not second.holder().token
    if not is_sound:
        raise StoreError(
            f"A lease in {vault.label} could not be taken, kept from others, and released.",
            "Use a store that shows each write at once.",
        )
    return "A lease can be taken, renewed and released, and it keeps a second holder out."
