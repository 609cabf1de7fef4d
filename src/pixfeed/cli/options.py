"""Options that several commands share."""

import functools
from collections.abc import Callable
from typing import Any

import click

import pixfeed as pf
from pixfeed.errors import extra

RECIPES = {
    "cifar": pf.recipes.cifar,
    "imagenet_train": pf.recipes.imagenet_train,
    "imagenet_eval": pf.recipes.imagenet_eval,
    "gan": pf.recipes.gan,
    "dino": pf.recipes.dino,
    "openpose": pf.recipes.openpose,
}


class _RecipeName(click.Choice[str]):
    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        return str(choice).lower().replace("-", "_")


recipe_option = click.option("--recipe", type=_RecipeName(list(RECIPES)), help="Steps to apply first. Default: none.")
threads_option = click.option("--threads", type=click.IntRange(1), help="Default: the cores that this process may use.")
ray_option = click.option("--ray-address", help='Run on this Ray cluster, or with "auto" on the one that is running.')


def _parsed(pair: str) -> tuple[str, Any]:
    name, equals, value = pair.partition("=")
    if not equals or name == "classes":
        raise click.BadParameter(f"{pair!r} is not NAME=VALUE for a name, a number or a flag", param_hint="--with")
    return name, {"true": True, "false": False}.get(value.lower(), int(value) if value.isdecimal() else value)


def source_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets `options`, for `pf.open`."""

    @click.option("--split", help="For a data set that holds several, such as train or val.")
    @click.option("--with", "pairs", multiple=True, metavar="NAME=VALUE", help="An option of the source: label=breed.")
    @functools.wraps(command)
    def with_options(split: str | None, pairs: tuple[str, ...], **others: Any) -> None:
        command(options=dict(map(_parsed, pairs)) | ({"split": split} if split else {}), **others)

    return with_options


def engine_for(ray_address: str | None) -> str:
    if ray_address is not None:
        extra("ray", "ray", "--ray-address").init(ray_address)
    return "threads" if ray_address is None else "ray"


def open_source(path: str, options: dict[str, Any], recipe: str | None = None) -> pf.Source:
    source = pf.open(path, **options)
    if recipe == "openpose" and isinstance(source, pf.Coco):
        people = source.annotations.with_name(source.annotations.name.replace("instances", "person_keypoints"))
        return pf.CocoPose(source.images, people if people.exists() else source.annotations)
    return source
