"""Run the benchmarks, each in a process of its own, and print their tables as Markdown.

With no topic named, the feature matrix runs at full size and every other topic at its quick size.
Topics that are named run at full size.
"""

import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness import parser

FOLDER = Path(__file__).parent
TOPICS = sorted(
    path.stem
    for path in FOLDER.glob("[!_]*.py")
    if '__name__ == "__main__"' in path.read_text(encoding="utf-8")
)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(TOPICS))
    options.add_argument("--full", action="store_true", help="every topic at full size")
    options.add_argument("--sizes", nargs="+", metavar="ROWS", help="for the feature matrix")
    options.add_argument("--only", metavar="PATTERN", help="the features whose group or name matches")
    arguments = options.parse_args()
    if unknown := set(arguments.topics) - set(TOPICS):
        options.error(f"no topic {', '.join(unknown)}; there are {', '.join(TOPICS)}")
    failed = []
    for topic in arguments.topics or TOPICS:
        is_full = not arguments.quick and (arguments.full or arguments.topics or topic == "features")
        words = [] if is_full else ["--quick"]
        if topic == "features":
            words += [
                "--only",
                arguments.only or "",
                *(["--sizes", *arguments.sizes] if arguments.sizes else []),
            ]
        print(f"\n## {topic}{'' if is_full else ', at quick size'}", flush=True)
        start = time.perf_counter()
        if subprocess.run(
            [sys.executable, "-m", f"benchmarks.{topic}", *words], cwd=FOLDER.parent
        ).returncode:
            failed.append(topic)
        print(f"\nThis took {time.perf_counter() - start:.0f} s.", flush=True)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


main()
