"""`wheelmend site`."""

import json
from argparse import ArgumentParser, Namespace

from wheelmend.cli import site_options
from wheelmend.cli.view import Block, Output, Table
from wheelmend.decoding import schema_of
from wheelmend.progress import Reporter
from wheelmend.site.tables import SiteFile


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--schema", action="store_true", help="print the site file's JSON Schema")
    site_options.add_site(parser)


def run(args: Namespace, reporter: Reporter) -> Output:
    """Shows what the site file says, or prints its schema."""
    if args.schema:
        schema = schema_of(SiteFile, "wheelmend site file")
        return Output("Site file schema", [json.dumps(schema, indent=2)], schema)
    site = site_options.site_from(args, reporter)
    stores = [
        {"name": each.name, "url": str(each.address), "backups": str(each.vault)}
        for each in site.settings
    ]
    channels = [
        {
            "name": each.name,
            "pages": [page.text for page in each.pages],
            "wheels": each.wheels and each.wheels.text,
            "immutable": each.settings.immutable,
        }
        for each in site.channels.values()
    ]
    rows = [
        [
            each.name + (" (immutable)" if each.settings.immutable else ""),
            "\n".join(page.text for page in each.pages),
            (each.wheels.text or "./") if each.wheels else "where the links lead",
        ]
        for each in site.channels.values()
    ]
    blocks: list[Block] = [
        f"Site file: {site.origin}. Public URL: {site.public_url or 'none'}.",
        Table(["store", "where", "backups"], [list(each.values()) for each in stores]),
        Table(["channel", "pages", "wheels"], rows),
    ]
    data = {"public_url": site.public_url or None, "stores": stores, "channels": channels}
    return Output("Site", blocks, data)
