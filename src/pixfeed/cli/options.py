"""The options that several commands share, and the functions that act on them."""

import functools
import json
from collections.abc import Callable
from typing import Any

import click

import pixfeed as pf
from pixfeed.decoders.decoding import MODES, WHITE
from pixfeed.errors import extra
from pixfeed.sources.file_access import exists

RECIPES = {
    "cifar": pf.recipes.cifar,
    "imagenet_train": pf.recipes.imagenet_train,
    "imagenet_eval": pf.recipes.imagenet_eval,
    "gan": pf.recipes.gan,
    "dino": pf.recipes.dino,
    "openpose": pf.recipes.openpose,
}

_NOT_FOR_WITH = ("classes", "path", "storage_options")  # a list, an argument, and what has an option of its own


class _RecipeName(click.Choice[str]):
    """A choice of recipe that ignores case, and takes a hyphen for an underscore."""

    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        return str(choice).lower().replace("-", "_")


recipe_option = click.option("--recipe", type=_RecipeName(list(RECIPES)), help="Steps to apply first. Default: none.")
threads_option = click.option("--threads", type=click.IntRange(1), help="Default: the cores that this process may use.")
ray_option = click.option("--ray-address", help='Run on this Ray cluster, or with "auto" on the one that is running.')


def _parse_option(pair: str) -> tuple[str, Any]:
    """Split the NAME=VALUE of a `--with`. The value becomes a flag or a whole number if it reads as one."""
    name, equals_sign, value = pair.partition("=")
    if not equals_sign or name in _NOT_FOR_WITH:
        raise click.BadParameter(f"{pair!r} is not NAME=VALUE for a name, a number or a flag", param_hint="--with")
    if value.lower() in ("true", "false"):
        return name, value.lower() == "true"
    if value.isdecimal():
        return name, int(value)
    return name, value


def _parse_storage_option(pair: str) -> tuple[str, Any]:
    """Likewise for `--storage-option`, whose value may be a secret. It is JSON if it reads as a flag or an object."""
    name, equals_sign, value = pair.partition("=")
    if not equals_sign:
        raise click.BadParameter("write it as NAME=VALUE", param_hint="--storage-option")
    if value.lower() in ("true", "false"):
        return name, value.lower() == "true"
    try:
        return name, json.loads(value) if value.startswith("{") else value
    except json.JSONDecodeError as error:
        raise click.BadParameter(f"{name} is not valid JSON: {error}", param_hint="--storage-option") from None


def source_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `--split`, `--with` and `--storage-option`. It gets them as `options`, for `pf.open`."""

    @click.option("--split", help="For a data set that holds several, such as train or val.")
    @click.option("--with", "pairs", multiple=True, metavar="NAME=VALUE", help="An option of the source: label=breed.")
    @click.option("--storage-option", "storage", multiple=True, metavar="NAME=VALUE", help="For URLs: anon=true.")
    @functools.wraps(command)
    def with_options(split: str | None, pairs: tuple[str, ...], storage: tuple[str, ...], **others: Any) -> None:
        options = dict(map(_parse_option, pairs))
        if storage:
            options["storage_options"] = dict(map(_parse_storage_option, storage))
        if split:
            options["split"] = split
        command(options=options, **others)

    return with_options


def decoding_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command `--mode`, `--background` and `--truncated`. It gets them as `decoding`, for `with_decoding`."""

    @click.option("--mode", type=click.Choice(MODES), help="What files give. Default: their full depth and all bands.")
    @click.option("--background", help='The colour under transparent pixels, or "none" to drop alpha. Default: white.')
    @click.option("--truncated", type=click.Choice(["error", "keep"]), default="error", help="For files cut short.")
    @functools.wraps(command)
    def with_options(mode: str | None, background: str | None, truncated: str, **others: Any) -> None:
        colour = None if background == "none" else background or WHITE
        command(decoding={"mode": mode, "background": colour, "truncated": truncated}, **others)

    return with_options


def with_decoding(source: pf.Source, decoding: dict[str, Any]) -> pf.Source:
    from pixfeed.tools.decoding_options import decoded_as  # not at the top: it loads Numba

    return decoded_as(source, **decoding)


def start_engine(ray_address: str | None) -> str:
    """Connect to the Ray cluster, if one is named. Returns the `engine` that `pf.stats` or `pf.pack` should use."""
    if ray_address is None:
        return "threads"
    ray = extra("ray", "ray", "--ray-address")
    ray.init(ray_address)
    return "ray"


def open_source(path: str, options: dict[str, Any], recipe: str | None = None) -> pf.Source:
    """Open the data set at `path`. For the recipe "openpose", COCO is opened as its people and their keypoints."""
    source = pf.open(path, **options)
    if recipe != "openpose" or not isinstance(source, pf.Coco):
        return source
    keypoints_file = source.annotations.with_name(source.annotations.name.replace("instances", "person_keypoints"))
    return pf.CocoPose(source.images, keypoints_file if exists(keypoints_file) else source.annotations)
