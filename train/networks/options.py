"""An architecture's variant as users write it: `fusions=2,attention=eca`."""

from collections.abc import Mapping
from typing import Any

from engine.errors import TeascoutError

# For each option, its written values and what they stand for. The first is the default.
Options = Mapping[str, Mapping[str, Any]]


def parse_options(text: str, options: Options) -> dict[str, Any]:
    """Keyword arguments for the network's constructor."""
    chosen = {name: next(iter(values.values())) for name, values in options.items()}
    for setting in filter(None, text.replace(" ", "").replace("_", "-").lower().split(",")):
        name, _, value = setting.partition("=")
        if name not in options:
            raise TeascoutError(f"this architecture has no option {name!r}; choose from {', '.join(options)}")
        if (value := value.removesuffix(".0")) not in options[name]:
            raise TeascoutError(f"{name} cannot be {value!r}; choose from {', '.join(options[name])}")
        chosen[name] = options[name][value]
    return {name.replace("-", "_"): value for name, value in chosen.items()}
