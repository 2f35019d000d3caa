"""The file that describes a site: its cameras, its alerts, and where its events go."""

from pathlib import Path
from typing import Annotated, Any, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from closeup import CloseupError, printable
from closeup._sources import names, tls
from closeup._transport.address import check_headers
from closeup.video import Line, Zone
from closeup.watch import addresses, variables
from closeup.watch.events import Kind
from closeup_runtime.contract.errors import quoted, suggestion
from closeup_runtime.settings import LOWEST_SCORE
from closeup_server.files.text import read_toml, trimmed

Value = TypeVar("Value")


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _numbers(value: Any) -> list[float]:
    """Reads points that are written in pairs, or one number after another."""
    rows: list[Any] = value if isinstance(value, list) else [None]
    are_pairs = all(isinstance(each, list) and len(each) == 2 for each in rows)
    numbers = [each for pair in rows for each in pair] if are_pairs else rows
    if len(numbers) % 2 or not all(type(each) in (int, float) for each in numbers):
        raise ValueError("must give an x and a y for each point, in pixels")
    return numbers


def _line(value: Any) -> Line:
    if min(line := Line.of(_numbers(value))) < 0:
        raise ValueError("has a point outside the frame, which starts at 0")
    return line


def _zones(table: Any) -> dict[str, Zone]:
    if not isinstance(table, dict):
        raise ValueError("must give each zone a name, as in { yard = [[0, 0], [90, 0], [0, 90]] }")
    numbers = {trimmed(name): _numbers(points) for name, points in table.items()}
    return {x: Zone(x, zip(y[::2], y[1::2], strict=True)) for x, y in numbers.items()}


def _name(text: str) -> str:
    if not (name := trimmed(text)):
        raise ValueError("a name is empty")
    return name


def _kind(text: str) -> str:
    if text not in get_args(Kind):
        raise ValueError(f"there is no event {quoted(text)}; {suggestion(text, get_args(Kind))}")
    return text


_Name = Annotated[str, AfterValidator(_name)]
_Several = Annotated[list[Value], BeforeValidator(_listed), Field(min_length=1)]


class _Table(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, arbitrary_types_allowed=True)

    @model_validator(mode="before")
    @classmethod
    def _has_only_known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            raise ValueError("must be a table, as in [cameras.NAME], [alerts.NAME] or [send]")
        for key in sorted(table.keys() - cls.model_fields.keys()):
            raise ValueError(f"there is no key {quoted(key)}; {suggestion(key, cls.model_fields)}")
        return table


class Camera(_Table):
    source: Annotated[_Name, BeforeValidator(lambda x: str(x) if type(x) is int else x)] = Field(
        repr=False
    )
    fps: float | None = Field(default=None, gt=0)
    classes: _Several[_Name] | None = None
    min_score: float | None = Field(default=None, ge=LOWEST_SCORE, le=1)
    classifiers: Annotated[list[_Name], BeforeValidator(_listed)] | None = None
    lines: dict[_Name, Annotated[Line, BeforeValidator(_line)]] = {}
    zones: Annotated[dict[str, Zone], BeforeValidator(_zones)] = {}
    ca_file: str | None = None

    @property
    def file(self) -> Path | None:
        return names.file_of(self.source)

    @property
    def parameters(self) -> dict[str, Any]:
        return self.model_dump(include={"classes", "min_score", "classifiers"})


class Alert(_Table):
    cameras: _Several[_Name] | None = None
    zone: _Name | None = None
    label: _Several[_Name] | None = None
    answers: dict[_Name, _Several[_Name]] = {}
    seconds: float = Field(default=0, ge=0)


class Send(_Table):
    webhook: Annotated[str, AfterValidator(addresses.check_webhook)] | None = Field(
        default=None, repr=False
    )
    headers: Annotated[dict[str, str], AfterValidator(check_headers)] = Field(
        default={}, repr=False
    )
    mqtt: Annotated[str, AfterValidator(addresses.check_broker)] | None = Field(
        default=None, repr=False
    )
    ca_file: str | None = None
    events: _Several[Annotated[str, AfterValidator(_kind)]] = list(get_args(Kind))


class Limits(_Table):
    outbox_events: int = Field(default=100_000, gt=0)
    snapshots_mib: float = Field(default=1024, gt=0)


class Site(_Table):
    format: int = Field(default=1, ge=1, le=1)
    cameras: dict[_Name, Camera] = Field(min_length=1)
    alerts: dict[_Name, Alert] = {}
    send: Send = Send()
    limits: Limits = Limits()

    def alerts_of(self, camera: str) -> dict[str, Alert]:
        """The alerts that name a camera, and those that name none if it has their zone."""
        zones = (None, *self.cameras[camera].zones)
        return {
            name: each
            for name, each in self.alerts.items()
            if (camera in each.cameras if each.cameras else each.zone in zones)
        }

    @model_validator(mode="after")
    def _alerts_name_what_there_is(self) -> Self:
        for name, alert in self.alerts.items():
            for camera in alert.cameras or ():
                _require(f"alerts.{name}.cameras", "camera", camera, self.cameras)
                _require(
                    f"alerts.{name}.zone",
                    f"zone of {camera}",
                    alert.zone,
                    self.cameras[camera].zones,
                )
            zones = [zone for each in self.cameras.values() for zone in each.zones]
            _require(f"alerts.{name}.zone", "zone", alert.zone, zones)
        return self


def _require(key: str, what: str, name: str | None, choices: Any) -> None:
    """Raises ValueError for a name that is given, and is not among the choices."""
    if name is not None and name not in choices:
        raise ValueError(
            f"{key}: there is no {what} called {quoted(name)}; {suggestion(name, choices)}"
        )


def invalid(path: Path, problems: list[str]) -> CloseupError:
    return CloseupError("\n  ".join([f"{path} is not valid:", *map(printable, problems)]))


def load(path: Path) -> tuple[Site, variables.Secrets]:
    """Reads a site's file, and makes its paths start from its folder."""
    secrets = variables.Secrets()
    try:
        site = Site.model_validate(secrets.expand(read_toml(path)))
    except ValidationError as error:
        # Not chained, since pydantic's own text quotes the values.
        raise invalid(path, [secrets.hide(_problem(x)) for x in error.errors()]) from None
    except ValueError as error:
        raise invalid(path, [str(error)]) from None
    for camera in site.cameras.values():
        if camera.file:
            camera.source = str(path.parent / camera.file.expanduser())
    tables: list[Camera | Send] = [*site.cameras.values(), site.send]
    for table in tables:
        if table.ca_file:
            table.ca_file = str(path.parent / Path(table.ca_file).expanduser())
            tls.read_certificates(table.ca_file)
    return site, secrets


def _problem(error: Any) -> str:
    key = ".".join(each for each in error["loc"] if isinstance(each, str) and each != "[key]")
    message = "is missing" if error["type"] == "missing" else error["msg"]
    return f"{key}: " * bool(key) + str(message).removeprefix("Value error, ")
