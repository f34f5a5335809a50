from typing import TYPE_CHECKING, Any

import click

import rlsim
from rlsim.cli import options
from rlsim.cli.output import print_json, print_table, say

if TYPE_CHECKING:
    from rlsim.loading.listing import PluginListing


def _facts(plugin: "PluginListing") -> dict[str, Any]:
    import attrs

    from rlsim.loading.values import type_in_words
    from rlsim.storage.header import jsonable

    settings = {
        one.name: {
            "default": None if one.default is attrs.NOTHING else jsonable(one.default),
            "type": type_in_words(one.kind),
            "bounds": one.bounds,
            "help": one.about.help,
        }
        for one in plugin.settings
    }
    return attrs.asdict(plugin, recurse=False) | {"settings": settings, "problem": jsonable(plugin.problem)}


def _print_one(plugin: "PluginListing") -> None:
    from rlsim.analysis.formatting import describe_problem
    from rlsim.loading.values import as_typed

    origin = f", from {plugin.distribution} {plugin.version}" if plugin.distribution else ""
    say(f"{plugin.name} ({plugin.role}{origin})", plugin.broken or plugin.description, "")
    rows = []
    for name, one in _facts(plugin)["settings"].items():
        rows.append(
            [
                f"  {name}={as_typed(one['default'])}",
                f"{one['help']} ({', '.join(filter(None, (one['type'], one['bounds'])))})",
            ]
        )
    if rows:
        width = min(28, max(len(row[0]) for row in rows))
        say("Settings:", *(f"{key:<{width}}  {about}" for key, about in rows), "")
    if plugin.problem:
        say(*describe_problem(plugin.problem), "")


@click.command("list")
@click.argument("name", required=False)
@options.plugins
@options.as_json
def command(name: str | None, plugins: tuple[str, ...], as_json: bool) -> None:
    """List the plugins, or the settings and spaces of one."""
    found = rlsim.list_plugins(name, plugins=plugins)
    if as_json:
        print_json([_facts(plugin) for plugin in found])
    elif name:
        for plugin in found:
            _print_one(plugin)
    else:
        keys = [(plugin.role, plugin.name) for plugin in found]
        rows = [
            [
                plugin.role,
                plugin.name + (f"@{plugin.distribution}" if keys.count(key) > 1 and bool(plugin.distribution) else ""),
                f"broken: {plugin.broken}" if plugin.broken else plugin.description.partition("\n")[0],
            ]
            for plugin, key in zip(found, keys, strict=True)
        ]
        print_table(["kind", "name", "what it is"], rows, left=(0, 1, 2))
