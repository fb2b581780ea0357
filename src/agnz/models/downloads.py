"""The two papers' data files: where they are kept, and fetching them from their authors' repositories."""

from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

from agnz.core.errors import AgnzError, option
from agnz.core.files import PathLike, cache_directory

_GITHUB = "https://raw.githubusercontent.com"
ORIGINS = {
    "xdqso": f"{_GITHUB}/xdqso/xdqso/4cfd322668549909dd2823a0ed208c23d26e728d/data/",
    "largess": f"{_GITHUB}/marcinglowacki/wise_redshift_estimator/a5ac5ed70703ca71de99cd0ffe626b1431b8182a/",
}
LARGESS_FILE = "jhyc_wise_spec.txt"


def largess_path(explicit: PathLike | None = None) -> Path:
    """The LARGESS table: the one given, or the downloaded one."""
    path = Path(explicit) if explicit is not None else cache_directory("largess") / LARGESS_FILE
    if not path.is_file():
        raise AgnzError(
            f"there is no LARGESS table at {path}; run `agnz fetch largess`, or give the path of "
            f"{LARGESS_FILE} with {option('largess')}"
        )
    return path


def listing(collection: str) -> dict[str, tuple[int, str | None]]:
    """Each file's size in bytes and SHA-256; None for the one file of which agnz has seen no copy."""
    if collection not in ORIGINS:
        raise AgnzError(f"there is nothing called {collection} to fetch; choose from {', '.join(ORIGINS)}")
    lines = (line.split() for line in files(__package__).joinpath("downloads.txt").read_text().splitlines())
    return {
        name: (int(size), None if sha == "-" else sha) for of, name, size, sha in lines if of == collection
    }


def fetch(
    collection: str, *, mirror: str | None = None, advance: Callable[[int], None] = lambda size: None
) -> list[str]:
    """Download into `cache_directory(collection)` the files that it lacks or holds damaged.

    `mirror` is a URL that has the folders xdqso/ and largess/. `advance` is told each finished file's size.
    Returns what went wrong with the file that has no checksum, since the models run without it.
    """
    wanted, folder = listing(collection), cache_directory(collection)
    origin = f"{mirror.rstrip('/')}/{collection}/" if mirror else ORIGINS[collection]
    skipped = []
    for name, (size, sha) in wanted.items():
        if problem := _download(origin + name, folder / name, size, sha):
            message = f"could not fetch {origin}{name}: {problem}"
            if sha is not None:
                raise AgnzError(f"{message}. Finished files stay in {folder}, so a second run continues")
            skipped.append(message)
        advance(size)
    return skipped


def _download(url: str, path: Path, size: int, sha: str | None) -> str | None:
    """None on success, else the cause. Pooch renames a file into place only once it is whole."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and path.stat().st_size != size:
        path.unlink()
    try:
        pooch.retrieve(url, sha, path.name, path.parent, downloader=pooch.HTTPDownloader(timeout=60))
    except OSError as error:
        return str(error)
    except ValueError:
        return "its checksum is not that of the pinned file"
    if sha is None and not path.read_bytes().startswith(b"SIMPLE  ="):
        path.unlink()
        return "it is not a FITS file"
    return None
