"""An object's ACL, as the arguments that give a new object the same one."""

from typing import Any

from wheelmend.store.traits import Traits

PUBLIC_READ: Traits = {"ACL": "public-read"}
_EVERYONE = 'uri="http://acs.amazonaws.com/groups/global/AllUsers"'
_GRANT_ARGUMENTS = {
    "READ": "GrantRead",
    "READ_ACP": "GrantReadACP",
    "WRITE_ACP": "GrantWriteACP",
    "FULL_CONTROL": "GrantFullControl",
}


def traits_of_acl(acl: Any) -> Traits:
    """Turns the answer to GetObjectAcl into the traits that give a new file the same ACL."""
    grants = []
    for grant in acl["Grants"]:
        grantee = grant["Grantee"]
        who = f'uri="{grantee["URI"]}"' if "URI" in grantee else f'id="{grantee.get("ID", "")}"'
        grants.append((who, grant["Permission"]))
    others = set(grants) - {(f'id="{acl["Owner"].get("ID", "")}"', "FULL_CONTROL")}
    if not others:
        return {}
    if others == {(_EVERYONE, "READ")}:
        return PUBLIC_READ
    return {
        argument: ", ".join(grantees)
        for permission, argument in _GRANT_ARGUMENTS.items()
        if (grantees := [who for who, granted in grants if granted == permission])
    }
