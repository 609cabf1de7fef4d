"""Write api.md from the docstrings, and speed.svg from the table in benchmarks.md."""

import inspect
import re
from pathlib import Path

import pixfeed as pf

DOCS = Path(__file__).parent


def _entry(name, thing, level):
    signature = inspect.signature(thing)
    bare = [own.replace(annotation=own.empty) for own in signature.parameters.values() if own.name != "self"]
    shown = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    text, _, example = inspect.getdoc(thing).partition("\n\n>>> ")
    lines = [f"{'#' * level} {name}", f"`{name}{shown}`" * (name not in ("Source", "Stats")), text]
    return "\n\n".join(filter(None, [*lines, example and f"```pycon\n>>> {example}\n```"]))


def _with_members(name, thing):
    yield _entry(name, thing, 3)
    for key, member in vars(thing).items() if inspect.isclass(thing) else ():
        if key[0] != "_" and inspect.isfunction(member) and member.__doc__:
            yield _entry(f"{name}.{key}", member, 4)
        elif key[0] != "_" and isinstance(member, property) and member.__doc__:
            yield f"#### {name}.{key}\n\n{inspect.getdoc(member)}"


def api():
    things = {name: getattr(pf, name) for name in pf.__all__ if callable(getattr(pf, name))}
    sources, steps = (
        {name: own for name, own in things.items() if inspect.isclass(own) and issubclass(own, base)}
        for base in (pf.Source, pf.Step)
    )
    recipes = {f"recipes.{name}": own for name, own in inspect.getmembers(pf.recipes, inspect.isfunction)}
    sections = {
        "Loading and tools": {name: own for name, own in things.items() if name not in sources | steps},
        "Sources": sources,
        "Steps": steps,
        "Recipes": {
            name: own for name, own in recipes.items() if own.__module__ == "pixfeed.recipes" and "._" not in name
        },
    }
    parts = [
        "# API reference",
        "Every name is in `pixfeed`. `docs/make_pages.py` writes this page from the docstrings.",
    ]
    for title, members in sections.items():
        parts += [f"## {title}", *(part for name, own in members.items() for part in _with_members(name, own))]
    constants = [f"- `{name} = {getattr(pf, name)}`" for name in pf.__all__ if name.isupper()]
    return "\n\n".join([*parts, "## Constants", "\n".join(constants)]) + "\n"


def chart():
    text = (DOCS / "benchmarks.md").read_text()
    names, cells = (re.search(rf"(?m)^\| {start} \|.*", text)[0].split("|")[3:9] for start in ("Workload", "`train`"))
    rates = sorted(
        ((int(cell.replace(",", "")), name.strip()) for cell, name in zip(cells, names, strict=True)), reverse=True
    )
    lines = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 220" width="640"',
        ' font-family="sans-serif" font-size="14">',
        '<rect width="640" height="220" fill="white"/>',
        '<text x="12" y="24" font-weight="bold">ImageNet training, from JPEGs: images a second on two cores</text>',
    ]
    for row, (rate, name) in enumerate(rates):
        top, length, colour = 42 + 28 * row, 440 * rate // rates[0][0], "#1a66cc" if name == "pixfeed" else "#aaa"
        lines += [
            f'<text x="122" y="{top + 15}" text-anchor="end">{name}</text>',
            f'<rect x="130" y="{top}" width="{length}" height="20" fill="{colour}"/>',
            f'<text x="{136 + length}" y="{top + 15}">{rate:,}</text>',
        ]
    return "\n".join([*lines, "</svg>\n"])


PAGES = {"api.md": api, "speed.svg": chart}

if __name__ == "__main__":
    for file, make in PAGES.items():
        (DOCS / file).write_text(make())
