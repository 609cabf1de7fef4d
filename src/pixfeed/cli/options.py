"""Options that several commands share."""

import click

import pixfeed as pf

RECIPES = {
    "cifar": pf.recipes.cifar,
    "imagenet_train": pf.recipes.imagenet_train,
    "imagenet_eval": pf.recipes.imagenet_eval,
    "gan": pf.recipes.gan,
}


class _RecipeName(click.Choice[str]):
    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        return str(choice).lower().replace("-", "_")


recipe_option = click.option("--recipe", type=_RecipeName(list(RECIPES)), help="Steps to apply first. Default: none.")
threads_option = click.option("--threads", type=click.IntRange(1), help="Default: the cores that this process may use.")
split_option = click.option("--split", help="For CIFAR, or a folder of LMDB databases.")


def open_split(path: str, split: str | None) -> pf.Source:
    return pf.open(path, **{"split": split} if split else {})
