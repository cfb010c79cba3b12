"""``python -m xlc_helpers.runs.publish SOURCE TARGET``."""

import argparse
from pathlib import Path

from xlc_helpers.records import publish

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=publish.__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    arguments = parser.parse_args()
    try:
        print(f"Published {publish(arguments.source, arguments.target)} records.")
    except (ValueError, OSError) as error:
        parser.exit(1, f"{error}\n")
