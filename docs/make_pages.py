"""Write the generated pages: api.md from the docstrings, and speed.svg from the table in benchmarks.md."""

import dataclasses
import inspect
import re
from pathlib import Path

import pixfeed as pf
from pixfeed.plan import primitives

DOCS = Path(__file__).parent

_SHOWN_WITHOUT_SIGNATURE = ("Source", "Stats", "Step")  # users never construct these
_NOT_PUBLIC = {
    pf.Source: ("fetch_step",),
    pf.Step: ("view_steps", "with_inner", "needs_for", "adjust", "follower"),
}
_ARGS_SECTION = re.compile(r"(?m)^Args:\n((?: .*\n?)+)")
_ARGS_ENTRY = re.compile(r"(?m)^ {4}(\*{0,2}\w+): ")
_DOCTEST_MARK = re.compile(r" *# doctest:.*")


def _args_as_list(section):
    """Turn a match of an `Args:` section into a Markdown list, with a line for each argument."""
    _, *names_and_meanings = _ARGS_ENTRY.split(section[1])
    items = []
    for name, meaning in zip(names_and_meanings[0::2], names_and_meanings[1::2], strict=True):
        items.append(f"- `{name}`: {' '.join(meaning.split())}\n")
    return "".join(items)


def docstring_as_markdown(docstring):
    """Return a docstring with its arguments as a list, and its example, which comes last, as a block of code."""
    text, prompt, example = docstring.partition("\n\n>>> ")
    markdown = _ARGS_SECTION.sub(_args_as_list, text).rstrip()
    if prompt:
        markdown += f"\n\n```pycon\n>>> {_DOCTEST_MARK.sub('', example)}\n```"
    return markdown


def _signature(function):
    """Return a function's or a class's parameters as they are written in a call, with no `self` and no types."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name != "self":
            parameters.append(parameter.replace(annotation=parameter.empty))
    return str(inspect.Signature(parameters))


def _entry(name, definition, level):
    """Return the heading, the signature and the docstring of a class, a function or a property."""
    parts = [f"{'#' * level} {name}"]
    if callable(definition) and name not in _SHOWN_WITHOUT_SIGNATURE:
        parts.append(f"`{name}{_signature(definition)}`")
    parts.append(docstring_as_markdown(inspect.getdoc(definition)))
    return "\n\n".join(parts)


def _documented_members(kind):
    """Return the public methods and properties that a class defines itself, if they have docstrings."""
    members = {}
    for name, member in vars(kind).items():
        if name in _NOT_PUBLIC.get(kind, ()):
            continue
        is_method = inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
        if (is_method or isinstance(member, property)) and not name.startswith("_") and member.__doc__:
            members[name] = getattr(kind, name)
    return members


def _entries(definitions):
    """Yield the entry of each class or function, and after a class those of its members."""
    for name, definition in definitions.items():
        yield _entry(name, definition, level=3)
        if inspect.isclass(definition):
            for member_name, member in _documented_members(definition).items():
                yield _entry(f"{name}.{member_name}", member, level=4)


def _subclasses(base, definitions):
    return {name: kind for name, kind in definitions.items() if inspect.isclass(kind) and issubclass(kind, base)}


def public_definitions():
    """Return the public classes and functions, by the title of their section and then by their names."""
    exported = {name: getattr(pf, name) for name in pf.__all__ if callable(getattr(pf, name))}
    sources = _subclasses(pf.Source, exported)
    steps = _subclasses(pf.Step, exported)
    others = {name: definition for name, definition in exported.items() if name not in sources | steps}

    recipes = {}
    for name, function in inspect.getmembers(pf.recipes, inspect.isfunction):
        if function.__module__ == pf.recipes.__name__ and not name.startswith("_"):
            recipes[f"recipes.{name}"] = function

    primitive_classes = {}
    for name, kind in sorted(_subclasses(primitives.Primitive, vars(primitives)).items()):
        if dataclasses.is_dataclass(kind):
            primitive_classes[f"primitives.{name}"] = kind

    return {
        "Loading and tools": others,
        "Sources": sources,
        "Steps": steps,
        "Recipes": recipes,
        "Primitives": primitive_classes,
    }


def api():
    """Return the text of api.md."""
    parts = [
        "# API reference",
        "Every name is in `pixfeed`, except that `primitives` is `pixfeed.plan.primitives`. The examples assume\n"
        "`import numpy as np` and `import pixfeed as pf`. `docs/make_pages.py` writes this page from the docstrings.",
    ]
    for title, definitions in public_definitions().items():
        parts.append(f"## {title}")
        parts.extend(_entries(definitions))
    constants = [f"- `{name} = {getattr(pf, name)}`" for name in pf.__all__ if name.isupper()]
    parts += ["## Constants", "\n".join(constants)]
    return "\n\n".join(parts) + "\n"


def _contender_cells(page, first_cell):
    """Return the six contenders' cells from the first row of a table that begins with this cell."""
    row = re.search(rf"(?m)^\| {first_cell} \|.*", page)[0]
    return [cell.strip() for cell in row.split("|")[3:9]]


def chart():
    """Return the text of speed.svg: a bar for each contender's rate on the training workload, fastest first."""
    page = (DOCS / "benchmarks.md").read_text()
    names = _contender_cells(page, "Workload")
    rates = [int(cell.replace(",", "")) for cell in _contender_cells(page, "`train`")]
    lines = [
        '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 220" width="640"',
        ' font-family="sans-serif" font-size="14">',
        '<rect width="640" height="220" fill="white"/>',
        '<text x="12" y="24" font-weight="bold">ImageNet training, from JPEGs: images a second on two cores</text>',
    ]
    for row, (rate, name) in enumerate(sorted(zip(rates, names, strict=True), reverse=True)):
        top = 42 + 28 * row
        length = 440 * rate // max(rates)
        colour = "#1a66cc" if name == "pixfeed" else "#aaa"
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
