"""Model files in memory, and ways to edit them that keep the zip valid."""

import io
import json
import zipfile
import zlib

import fastml


def saved(model):
    fastml.save(model, file := io.BytesIO())
    return file.getvalue()


def loaded(content):
    return fastml.load(io.BytesIO(content))


def round_trip(model):
    return loaded(saved(model))


def members_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def forged(content, name, member):
    """Replace a member, and amend the header to match."""
    member = member if isinstance(member, bytes) else json.dumps(member).encode()
    header = json_of(content, "fastml.json")
    header["checksums"][name] = zlib.crc32(member)
    return zipped(members_of(content) | {name: member, "fastml.json": json.dumps(header)})


def json_of(content, name):
    return json.loads(members_of(content)[name])


def places_in(value):
    """Yield a container and a key for each value inside nested lists and dicts."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])
