"""Runs moto's server, with one of its faults mended.

moto gives no ACL at all to an object whose multipart upload named none, and then answers
GetObjectAcl with a 500. On S3 that object is private.
"""

import logging

from moto import backends
from moto.s3.models import S3Backend, get_canned_acl
from moto.server import main

if __name__ == "__main__":
    S3Backend.get_object_acl = lambda _, key: key.acl or get_canned_acl("private")
    # A fifth of each request goes to listing moto's own folders, and to a log that nobody reads.
    services = list(backends.list_of_moto_modules())
    backends.list_of_moto_modules = lambda: services
    logging.disable(logging.INFO)
    main()
