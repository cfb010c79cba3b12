"""Copy run records, without weights or local paths."""

import json
from pathlib import Path, PurePath

from xlc_helpers._files import write_text
from xlc_helpers.records.reading import RECORD_FILE, find_records
from xlc_helpers.records.writing import dumps


def publish(source: Path, target: Path) -> int:
    """Copy every record below ``source`` to the same place below ``target``, and count them."""
    records = find_records(source)
    for record in records:
        content = json.loads((record.folder / RECORD_FILE).read_bytes())
        for name, value in content["settings"].items():
            if isinstance(value, str) and PurePath(value).is_absolute():
                content["settings"][name] = PurePath(value).name
        write_text(target / record.folder.relative_to(source) / RECORD_FILE, dumps(content))
    return len(records)
