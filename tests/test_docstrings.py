"""Every public name has a docstring in the agreed form, and every example in a docstring runs.

The form is a summary, then `Args:` with an indented entry for each argument, and last an example.
"""

import ast
import doctest
import inspect
import re
import textwrap
from dataclasses import dataclass, is_dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import pixfeed as pf
from pixfeed.plan import primitives

NEVER_CONSTRUCTED = (pf.Source, pf.Step, pf.Stats)  # by users, so these need no `Args:`


def public_definitions():
    """Return the public classes and functions, by their full names."""
    found = {f"pixfeed.{name}": getattr(pf, name) for name in pf.__all__ if callable(getattr(pf, name))}
    for name, function in inspect.getmembers(pf.recipes, inspect.isfunction):
        if function.__module__ == pf.recipes.__name__ and not name.startswith("_"):
            found[f"pixfeed.recipes.{name}"] = function
    for name, kind in inspect.getmembers(primitives, is_dataclass):
        if issubclass(kind, primitives.Primitive):
            found[f"pixfeed.plan.primitives.{name}"] = kind
    return found


PUBLIC = public_definitions()


def written_docstring(definition):
    """Return the docstring in a function's or class's own source, or None.

    `__doc__` would not do, since a dataclass makes one up, and `inspect.getdoc` also takes a base class's.
    """
    [node] = ast.parse(textwrap.dedent(inspect.getsource(definition))).body
    return ast.get_docstring(node)


def documented_arguments(docstring):
    """Return the names that have an entry under `Args:`. An entry for `*args` or `**options` may keep its stars."""
    _, _, after_heading = docstring.partition("\nArgs:\n")
    section, _, _ = after_heading.partition("\n\n")
    return re.findall(r"(?m)^ {4}\*{0,2}(\w+): \S", section)


def faults_in_docstring(definition):
    """Return what keeps a public name's docstring from having the agreed form."""
    docstring = written_docstring(definition)
    if not docstring:
        return ["it has no docstring of its own"]
    faults = []
    if definition not in NEVER_CONSTRUCTED:
        parameters = inspect.signature(definition).parameters
        documented = documented_arguments(docstring)
        faults += [f"Args: lacks {name}" for name in parameters if name not in documented]
        faults += [f"Args: has {name}, which is no argument" for name in documented if name not in parameters]
    if "\n\n>>> " not in docstring:
        faults.append("it has no example")
    return faults


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_exists_and_is_documented(name):
    assert faults_in_docstring(PUBLIC[name]) == []


def test_the_reference_lists_every_public_name_once():
    page = (Path(__file__).parents[1] / "docs/api.md").read_text()
    listed = []
    for module, lines in re.findall(r"currentmodule:: (\S+)(.*?)```", page, re.S):
        listed += [f"{module}.{name}" for name in re.findall(r"(?m)^ {3}(\w+)$", lines)]
    assert sorted(listed) == sorted(PUBLIC)
    assert PUBLIC.keys() >= {"pixfeed.Loader", "pixfeed.recipes.cifar", "pixfeed.plan.primitives.Window"}


@dataclass(frozen=True)
class InheritsItsDocstring(pf.RandomInvert):
    pass


def has_a_stale_docstring(size, fill):
    """Pad an image.

    Args:
        size: The new size.
            fill: Only a continuation of the line above.
        colour: An argument that has gone.
    """


def test_a_faulty_docstring_is_noticed():
    assert InheritsItsDocstring.__doc__
    assert faults_in_docstring(InheritsItsDocstring) == ["it has no docstring of its own"]
    assert faults_in_docstring(has_a_stale_docstring) == [
        "Args: lacks fill",
        "Args: has colour, which is no argument",
        "it has no example",
    ]


def modules_with_examples():
    """Return the names of the modules whose source has an example, without importing any."""
    package = Path(pf.__file__).parent
    names = []
    for file in sorted(package.rglob("*.py")):
        if ">>> " in file.read_text():
            parts = file.relative_to(package.parent).with_suffix("").parts
            names.append(".".join(parts).removesuffix(".__init__"))
    return names


@pytest.mark.parametrize("module_name", modules_with_examples())
def test_docstring_examples(module_name, tmp_path, monkeypatch):
    """Each docstring's examples run in an empty folder of their own, with `pf` and `np` defined."""
    found = doctest.DocTestFinder().find(import_module(module_name), extraglobs={"pf": pf, "np": np})
    docstrings = [docstring for docstring in found if docstring.examples]
    assert docstrings
    report = []
    for docstring in docstrings:
        folder = tmp_path / docstring.name
        folder.mkdir()
        monkeypatch.chdir(folder)
        doctest.DocTestRunner(verbose=False).run(docstring, out=report.append)
    assert not report, "".join(report)
