"""Run the benchmarks, each in a process of its own, and print their tables as Markdown.

With no topic named, those of docs/performance.md run at full size, and the others at their quick size.
Topics that are named run at full size.
"""

import re
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness import parser

FOLDER = Path(__file__).parent
PAGE = FOLDER.parent / "docs/performance.md"
TOPICS = sorted(
    path.stem
    for path in FOLDER.glob("[!_]*.py")
    if '__name__ == "__main__"' in path.read_text(encoding="utf-8")
)


def run_topic(topic: str, words: list[str]) -> str | None:
    """What the topic printed, which is shown as it comes; None if it failed."""
    command, lines = [sys.executable, "-m", f"benchmarks.{topic}", *words], []
    with subprocess.Popen(command, cwd=FOLDER.parent, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    return None if process.returncode else "".join(lines)


def write_tables(topic: str, tables: str) -> None:
    """Replace what the page holds between `<!-- topic -->` and `<!-- end -->`."""
    place = re.compile(rf"(?<=<!-- {topic} -->\n).*?(?=<!-- end -->)", re.S)
    page = place.sub(lambda _: tables + "\n", PAGE.read_text(encoding="utf-8"), count=1)
    PAGE.write_text(page, encoding="utf-8")


def main() -> None:
    options = parser(__doc__)
    options.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(TOPICS))
    options.add_argument("--full", action="store_true", help="every topic at full size")
    options.add_argument("--write", action="store_true", help="put the tables into docs/performance.md")
    options.add_argument("--sizes", nargs="+", metavar="ROWS", help="for the feature matrix")
    options.add_argument("--only", metavar="PATTERN", help="the features whose group or name matches")
    arguments = options.parse_args()
    if unknown := set(arguments.topics) - set(TOPICS):
        options.error(f"no topic {', '.join(unknown)}; there are {', '.join(TOPICS)}")
    if arguments.write and (arguments.quick or arguments.only):
        options.error("--write takes whole tables at full size")
    page, failed = PAGE.read_text(encoding="utf-8"), []
    on_page = [topic for topic in re.findall(r"<!-- (\w+) -->", page) if topic in TOPICS]
    for topic in arguments.topics or dict.fromkeys([*on_page, *TOPICS]):
        is_full = not arguments.quick and (arguments.full or arguments.topics or topic in on_page)
        words = [] if is_full else ["--quick"]
        if topic == "features":
            words += ["--only", arguments.only or ""]
            words += ["--sizes", *arguments.sizes] if arguments.sizes else []
        print(f"\n## {topic}{'' if is_full else ', at quick size'}", flush=True)
        start = time.perf_counter()
        if (tables := run_topic(topic, words)) is None:
            failed.append(topic)
        elif arguments.write:
            write_tables(topic, tables)
        print(f"\nThis took {time.perf_counter() - start:.0f} s.", flush=True)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
