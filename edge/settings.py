"""The node's settings: a TOML file, then the environment, then flags. docs/settings.md describes each."""

import difflib
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from edge.link.endpoints import DEFAULT_ENDPOINT
from engine.errors import TeascoutError
from engine.runtime.precisions import Backend, Precision

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FORMAT_VERSION = 1
PREFIX = "TEASCOUT_"
MAX_FILE_BYTES = 1 << 20
PATH_KEYS = ("model", "state", "record", "save")
PATH_OR_ADDRESS_KEYS = ("camera", "gps")


class SettingsError(TeascoutError):
    """A setting that cannot be used."""


def _split(given: Any) -> Any:
    """The environment and flags hold text only, as in 1920x1080 or 0.4,-1."""
    return given.lower().replace("x", ",").strip("[]() ").split(",") if isinstance(given, str) else given


def _joined(given: Any) -> Any:
    return ",".join(map(str, given)) if isinstance(given, list) else given


def _as_number(given: Any) -> Any:
    return int(given) if isinstance(given, str) and given.strip().isdecimal() else given


def _lowered(given: Any) -> Any:
    return given.lower() if isinstance(given, str) else given


Name = Annotated[str, Field(min_length=1, max_length=100)]
Positive = Annotated[float, Field(gt=0, le=1e6)]
Side = Annotated[int, Field(ge=16, le=16384)]
Pixel = Annotated[int, Field(ge=0, le=16384)]
Metres = Annotated[float, Field(ge=-100, le=100)]
Kind = Literal["patrol", "fixed", "upload"]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    version: Annotated[int, Field(ge=1, le=FORMAT_VERSION)] = FORMAT_VERSION
    node_name: Name | None = None
    camera_name: Name = "main"
    state: Path | None = None

    camera: str | None = None
    size: Annotated[tuple[Side, Side], BeforeValidator(_split)] = (1920, 1080)
    camera_fps: Positive = 30
    max_fps: Annotated[float, Field(ge=0.001, le=1e6)] | None = None
    exposure_ms: Positive | None = None
    rotation: Annotated[Literal[0, 90, 180, 270], BeforeValidator(_as_number)] = 0
    roi: Annotated[tuple[Pixel, Pixel, Side, Side], BeforeValidator(_split)] | None = None
    open_within_s: Positive = 7
    frozen_after_s: Positive = 4
    record: Path | None = None
    record_every_s: Positive = 10
    record_quota_mb: Positive = 2000
    save: Path | None = None
    robot: str | None = None

    model: Path | None = None
    accept_models: bool = True
    backend: Annotated[Backend, BeforeValidator(_lowered)] = Backend.AUTO
    precision: Annotated[Precision, BeforeValidator(_lowered)] | None = None
    tiles: str = "auto"
    canopy_width_m: Positive | None = None
    view_width_m: Positive = 0.2

    kind: Annotated[Kind, BeforeValidator(_lowered)] | None = None
    repeat_hours: Positive = 24
    row: Name | None = None
    gps: Annotated[str, BeforeValidator(_joined)] | None = None
    gps_baud: Annotated[int, Field(ge=300, le=4_000_000)] | None = None
    camera_offset_m: Annotated[tuple[Metres, Metres], BeforeValidator(_split)] = (0, 0)
    started: AwareDatetime | None = None

    bind: str = DEFAULT_ENDPOINT
    wait_subscribers: Annotated[int, Field(ge=0)] = 0
    dashboard: str | None = None
    drain_s: Positive = 30
    outbox_quota_mb: Annotated[float, Field(ge=1, le=1e7)] = 2000
    metrics_port: Annotated[int, Field(ge=1, le=65535)] | None = None


def load_settings(config: Path | None, flags: Mapping[str, object]) -> Settings:
    """A flag that is None was not given."""
    if config is None and os.environ.get(f"{PREFIX}CONFIG"):
        config = Path(os.environ[f"{PREFIX}CONFIG"])
    given: dict[str, tuple[object, str]] = _from_file(config) if config else {}
    given |= _from_environment()
    given |= {key: (flag, key) for key, flag in flags.items() if flag is not None}
    try:
        return Settings.model_validate({key: setting for key, (setting, _) in given.items()})
    except ValidationError as error:
        # Never the value itself, which may be a camera's address with its password.
        first = error.errors()[0]
        key, reason = str(first["loc"][0]), first["msg"]
        if key == "version":
            reason = f"this release reads version {FORMAT_VERSION}; upgrade Teascout"
        elif first["type"] == "missing":
            reason = "it needs more numbers"
        raise SettingsError(f"{given[key][1]}: {reason[0].lower()}{reason[1:]}") from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, object]:
    pairs = (assignment.partition("=") for assignment in assignments)
    return {_known_key(written, "--set"): setting for written, _, setting in pairs}


def _known_key(written: str, where: object) -> str:
    key = written.strip().lower().replace("-", "_")
    if key not in Settings.model_fields:
        advice = _suggestion(key, Settings.model_fields, 0.6) or "docs/settings.md lists them"
        raise SettingsError(f"{where}: there is no setting {written.rpartition('@')[2]!r}; {advice}")
    return key


def _from_file(config: Path) -> dict[str, tuple[object, str]]:
    try:
        if config.stat().st_size > MAX_FILE_BYTES:
            raise SettingsError(
                f"{config}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB; is it a settings file?"
            )
        table = tomllib.loads(config.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"{config}: cannot read the settings ({error.strerror})") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{config}: not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(f'{config}: not valid TOML ({error}); write lines like camera = "0"') from None
    given: dict[str, tuple[object, str]] = {}
    for written, setting in table.items():
        if isinstance(setting, dict):
            raise SettingsError(f"{config}: settings have no sections; remove the line [{written}]")
        key = _known_key(written, config)
        if key in given:
            raise SettingsError(f"{config}: {key} is set twice; remove one")
        if setting == "":  # as a template leaves it
            continue
        if isinstance(setting, str) and not setting.isdecimal():
            beside = config.parent / os.path.expanduser(setting)
            if key in PATH_KEYS or (key in PATH_OR_ADDRESS_KEYS and os.path.exists(beside)):
                setting = str(beside)
        given[key] = setting, f"{config}: {written}"
    return given


def _from_environment() -> dict[str, tuple[object, str]]:
    given: dict[str, tuple[object, str]] = {}
    for name, setting in os.environ.items():
        if not name.startswith(PREFIX) or not setting:
            continue
        key = name.removeprefix(PREFIX).lower()
        if key in Settings.model_fields:
            given[key] = setting, name
        elif advice := _suggestion(key.upper(), (known.upper() for known in Settings.model_fields), 0.8, PREFIX):
            raise SettingsError(f"there is no setting {name}; {advice}")  # a name that is like none is another tool's
    return given


def _suggestion(key: str, known: Iterable[str], likeness: float, prefix: str = "") -> str | None:
    nearest = difflib.get_close_matches(key, list(known), 1, likeness)
    return f"did you mean {prefix}{nearest[0]}?" if nearest else None
