"""What an estate sets for itself, and the kinds of value that people type."""

import unicodedata
from datetime import date, datetime
from functools import cache
from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

import tzlocal
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from edge import clock
from engine.errors import TeascoutError

MAX_NAME_CHARACTERS = 100


class RequestError(TeascoutError):
    """What was asked of the dashboard cannot be done as it stands."""


class MissingError(RequestError):
    """What was asked for is not there."""


def tidy(text: str) -> str:
    """On one line, and with one way of storing an accent."""
    kept = (" " if unicodedata.category(letter) in ("Cc", "Cs") else letter for letter in text)
    return unicodedata.normalize("NFC", " ".join("".join(kept).split()))


def _name(text: str) -> str:
    if not 0 < len(name := tidy(text)) <= MAX_NAME_CHARACTERS:
        raise ValueError(f"a name has 1 to {MAX_NAME_CHARACTERS} characters")
    return name


@cache
def zone_names() -> list[str]:
    return sorted(available_timezones() - {"localtime", "Factory"})


def _zone(text: str) -> str:
    wanted = text.strip().replace(" ", "_").casefold()
    if not (name := next((name for name in zone_names() if name.casefold() == wanted), None)):
        raise ValueError("there is no such time zone; write it like Asia/Kolkata")
    return name


Name = Annotated[str, AfterValidator(_name)]
Day = Annotated[date, Field(ge=date(1970, 1, 1), le=date(2999, 12, 31))]
Number = Annotated[int, Field(ge=-(1 << 53), le=1 << 53)]  # what SQLite and a browser both hold


class Form(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, str_max_length=1000)


class Estate(Form):
    name: Annotated[str, Field(max_length=MAX_NAME_CHARACTERS), AfterValidator(tidy)] = ""
    time_zone: Annotated[str, AfterValidator(_zone)] = Field(
        default_factory=lambda: tzlocal.get_localzone_name() or "UTC"
    )
    period_days: Annotated[int, Field(ge=1, le=90)] = 7
    min_views: Annotated[int, Field(ge=1, le=1_000_000)] = 100
    picture_quota_mb: Annotated[float, Field(ge=0.1, le=1e7)] = 20_000

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone)

    def today(self) -> date:
        return datetime.now(self.zone).date()

    def time_at(self, time_ms: int) -> datetime:
        return clock.time_at(time_ms).astimezone(self.zone)
