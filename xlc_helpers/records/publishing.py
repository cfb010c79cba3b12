"""Copy run records, without weights or local paths."""

import re
from pathlib import Path, PurePath

from xlc_helpers._files import read_json, write_text
from xlc_helpers.records.reading import RECORD_FILE, find_records
from xlc_helpers.records.writing import dumps

_FOLDERS = re.compile(r"""(?<![^\s'"(=])(/|[A-Z]:\\)([^\s/\\]+[/\\])+""")


def publish(source: Path, target: Path) -> int:
    """Copy every record below ``source`` to the same place below ``target``, and count them."""
    folders = [record.folder for record in find_records(source)]
    for folder in folders:
        content = read_json(folder / RECORD_FILE)
        if "warnings" in content:
            content["warnings"] = [_FOLDERS.sub("", text) for text in content["warnings"]]
        for name, value in content["settings"].items():
            if isinstance(value, str) and PurePath(value).is_absolute():
                content["settings"][name] = PurePath(value).name
        write_text(target / folder.relative_to(source) / RECORD_FILE, dumps(content))
    return len(folders)
