"""The scores of earlier runs: one line of JSON for each labelling of each run, oldest first."""

from collections.abc import Sequence

from pydantic import AwareDatetime, BaseModel, ConfigDict, PositiveInt, ValidationError

from disco_dist.errors import InputError
from disco_dist.storage.atomic import replace_bytes
from disco_dist.storage.location import Location
from disco_dist.storage.lock import in_turn


class Record(BaseModel):
    # Fields that a later version adds survive when this one rewrites the file.
    model_config = ConfigDict(extra="allow", frozen=True, allow_inf_nan=False)

    time: AwareDatetime
    labelling: str
    score: float
    passed: bool
    metric: str
    min_points: int
    standardize: bool = False
    pca: int | None = None
    method: str
    n_points: PositiveInt
    n_clusters: int
    n_noise: int


def read_history(location: Location) -> list[Record]:
    try:
        lines = location.fs.cat_file(location.path).splitlines()
    except FileNotFoundError:
        return []
    except IsADirectoryError:
        raise InputError(f"The history {location} is a folder; name a file, such as history.jsonl.") from None
    records = []
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            records.append(Record.model_validate_json(line))
        except ValidationError:
            # Skipping it could let a drop pass unseen.
            raise InputError(f"Line {number} of {location} is not a record of a run; repair or delete it.") from None
    return records


def append_history(location: Location, records: Sequence[Record]) -> None:
    # Rewritten whole: object stores cannot append, and a full disk would leave half a line.
    with in_turn(location):
        lines = [f"{each.model_dump_json()}\n".encode() for each in [*read_history(location), *records]]
        replace_bytes(location, *lines)
