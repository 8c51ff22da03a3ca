"""Turn the YouTube Spam Collection into a table and cases for the comment_spam playbook.

    python examples/youtube_spam.py SOURCE_FOLDER OUT_FOLDER [--videos Eminem Shakira]

SOURCE_FOLDER holds Youtube01-Psy.csv and the other files of the collection. This writes
OUT_FOLDER/data/comments.csv, which has no labels, and OUT_FOLDER/cases.csv.

The comments were collected and labelled by T. C. Alberto, J. V. Lochter and T. A. Almeida:
"TubeSpam: Comment Spam Filtering on YouTube", IEEE ICMLA 2015. Get them from the UCI Machine
Learning Repository, whose page gives the licence:
https://archive.ics.uci.edu/dataset/380/youtube+spam+collection

They hold real names and real spam links. Do not follow the links.
"""

import argparse
import csv
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

LABELS = {"0": "NOT_SPAM", "1": "SPAM"}


class Comment(NamedTuple):
    """A row of the `comments` table, and its label."""

    comment_id: str
    author: str
    video_id: str
    posted_at: datetime | None
    content: str
    label: str


def read_video(path: Path, video: str) -> list[Comment]:
    """Read one file. Texts and repeated rows stay as they are, and dates are taken as UTC."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file)
        try:
            return [
                Comment(
                    row["COMMENT_ID"],
                    row["AUTHOR"],
                    video,
                    datetime.fromisoformat(row["DATE"]) if row["DATE"] else None,
                    row["CONTENT"],
                    LABELS[row["CLASS"]],
                )
                for row in rows
            ]
        except (KeyError, ValueError, csv.Error) as error:
            raise ValueError(
                f"{path}, line {rows.line_num}: not a row of the collection ({error})"
            ) from None


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file, making its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)


def convert(source: Path, out: Path, videos: Sequence[str] | None) -> int:
    """Write the table and the cases, and return how many comments there are."""
    files = {path.stem.partition("-")[2]: path for path in sorted(source.glob("Youtube*-*.csv"))}
    if not files:
        raise ValueError(f"{source} has no files named like Youtube01-Psy.csv")
    for name in videos or ():
        if name not in files:
            raise ValueError(f"there is no video {name}; choose from {', '.join(files)}")
    comments = [
        comment
        for name, path in files.items()
        if not videos or name in videos
        for comment in read_video(path, name)
    ]
    # Each comment is judged as of when it was posted. One with no date has no history whatever
    # the clock says, but a fixed clock keeps its run repeatable.
    latest = max((each.posted_at for each in comments if each.posted_at), default=None)
    write_csv(out / "data" / "comments.csv", Comment._fields[:-1], (each[:-1] for each in comments))
    write_csv(
        out / "cases.csv",
        ["comment_id", "now", "expected_label"],
        ((each.comment_id, each.posted_at or latest, each.label) for each in comments),
    )
    return len(comments)


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", type=Path, metavar="SOURCE_FOLDER")
    parser.add_argument("out", type=Path, metavar="OUT_FOLDER")
    parser.add_argument("--videos", nargs="+", metavar="NAME", help="only these, such as Psy")
    arguments = parser.parse_args()
    try:
        count = convert(arguments.source, arguments.out, arguments.videos)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(f"Wrote {count:,} comments and cases to {arguments.out}")


if __name__ == "__main__":
    main()
