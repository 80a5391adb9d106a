"""Names as training reads them. `engine.datasets` brings numba, so it is imported at the first need."""


def plain_name(name: str) -> str:
    from engine.datasets import samples

    return samples.plain_name(name)


def split_named(name: str) -> str | None:
    from engine.datasets import samples

    return samples.split_named(name)
