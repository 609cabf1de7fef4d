"""Options that several commands share."""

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
split_option = click.option("--split", help="For a data set that holds several, such as train or val.")


ray_option = click.option("--ray-address", help='Run on this Ray cluster, or with "auto" on the one that is running.')


def engine_for(ray_address: str | None) -> str:
    if ray_address is not None:
        extra("ray", "ray", "--ray-address").init(ray_address)
    return "threads" if ray_address is None else "ray"


def open_split(path: str, split: str | None, recipe: str | None = None) -> pf.Source:
    source = pf.open(path, **{"split": split} if split else {})
    if recipe == "openpose" and isinstance(source, pf.Coco):
        people = source.annotations.with_name(source.annotations.name.replace("instances", "person_keypoints"))
        return pf.CocoPose(source.images, people if people.exists() else source.annotations)
    return source
