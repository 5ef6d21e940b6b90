"""What the site signs. Each document attests to one state of the record: its `length` and `head` hash."""

import json
from typing import Annotated, Literal

from pydantic import AwareDatetime, ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from forescore.errors import InputError, Problem
from forescore.record.chain import FORMAT, Entry
from forescore.record.signing import Json

SEAL_FILE, RECORD_FILE = "seal.json", "record.jsonl"
Hash = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


@with_config(ConfigDict(strict=True))
class _Checkpoint(TypedDict):
    record: str
    at: AwareDatetime
    length: Annotated[int, Field(ge=0)]
    head: Hash
    key: Hash
    signature: Annotated[str, Field(pattern="^[0-9a-f]{128}$")]


class Receipt(_Checkpoint):
    """A forecaster's proof of one submission or withdrawal, with its entries in full."""

    type: Literal["receipt"]
    entries: Annotated[list[Entry], Field(min_length=1)]


class Registration(_Checkpoint):
    """For an archive: the rules and the state of the record when a round opened or closed, or since."""

    type: Literal["registration"]
    round: str
    moment: Literal["opening", "close", "interim"]
    rules: Json


class Seal(_Checkpoint):
    """Part of an export; holds the hash of each of its files."""

    type: Literal["seal"]
    pseudonymised: bool
    files: dict[str, Hash]


_document: TypeAdapter = TypeAdapter(Annotated[Receipt | Registration | Seal, Field(discriminator="type")])


def build_statement(type: str, record: str, at: str, length: int, head: str, **content: object) -> Json:
    """Return an unsigned document."""
    return {
        "format": FORMAT,
        "type": type,
        "record": record,
        "at": at,
        "length": length,
        "head": head,
    } | content


def format_document(document: Json) -> str:
    return json.dumps(document, indent=2, sort_keys=True) + "\n"


def read_document(content: bytes, name: str) -> Json:
    """Parse a receipt, registration file or seal. Its structure is validated; its signature is not."""
    fix = "Use the file as the site gave it."
    try:
        document = json.loads(content)
        if isinstance(document, dict) and isinstance(document.get("format"), int):
            if document["format"] > FORMAT:
                what = f"It is of format {document['format']}, and this release reads format {FORMAT}."
                raise InputError([Problem(what, "Upgrade Forescore.", name)])
            _document.validate_json(json.dumps(document))
            return document
    except ValidationError as error:
        raise InputError([Problem(f"It is damaged ({format_first_error(error)}).", fix, name)]) from error
    except InputError:
        raise
    except (ValueError, RecursionError):
        pass
    raise InputError([Problem("This is no receipt, registration file or seal.", fix, name)])


def format_first_error(error: ValidationError) -> str:
    details = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, details["loc"])), details["msg"]]))
