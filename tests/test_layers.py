"""The layout that docs/architecture.md describes, checked for every module and every import in it."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import pixfeed as pf

ROOT = Path(pf.__file__).parent
PAGE = Path(__file__).parents[1] / "docs/architecture.md"


def name_of(file):
    return ".".join(file.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


FILES = {name_of(file): file for file in ROOT.rglob("*.py")}


def imports_of(module):
    """Those inside functions and under TYPE_CHECKING too."""
    names = set()
    for node in ast.walk(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                names.add(submodule if submodule in FILES else node.module)
    return names


IMPORTS = {module: imports_of(module) for module in FILES}


def layer_of(module):
    """The package itself offers the public names, so only the command stands above it."""
    return {"pixfeed": "pixfeed", "pixfeed.__main__": "cli"}.get(module) or module.split(".")[1]


def layers():
    """Lowest first."""
    table = PAGE.read_text().partition("## Layers")[2].partition("\n## ")[0]
    return [name for cell in re.findall(r"(?m)^\| (`.*?) \|", table) for name in re.findall(r"`(\w+)`", cell)]


def test_the_page_lists_every_layer():
    assert sorted(layers()) == sorted({layer_of(module) for module in FILES})


def test_imports_go_down():
    height = {layer: number for number, layer in enumerate(layers())}
    upwards = [
        (module, imported)
        for module in FILES
        for imported in IMPORTS[module] & FILES.keys()
        if height[layer_of(imported)] > height[layer_of(module)]
    ]
    assert upwards == []


def test_there_is_no_circle():
    order = graphlib.TopologicalSorter({module: IMPORTS[module] & FILES.keys() for module in FILES}).static_order()
    assert set(order) == FILES.keys()


@pytest.mark.parametrize("layer", ["runner", "loader", "pipeline"])
def test_what_runs_steps_names_none(layer):
    imported = {name for module in FILES if layer_of(module) == layer for name in IMPORTS[module]}
    general = {
        f"pixfeed.steps.{name}" for name in ("base", "barriers.base", "barriers.joining", "listing", "randomness")
    }
    assert {name for name in imported if name.startswith("pixfeed.steps")} <= general


def test_only_system_depends_on_the_operating_system():
    signs = re.compile(r"import (mmap|fcntl|resource)\b|\bCDLL\b|os\.(sysconf|sched_)|sys\.platform|\"/?proc/")
    outside = [module for module in FILES if layer_of(module) != "system" and signs.search(FILES[module].read_text())]
    assert outside == []
