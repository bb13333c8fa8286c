"""From the paths that a user types to tables, and back to a safe place to write."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from sqlearn.data.codes import NO_CODES, Declarations
from sqlearn.data.files.csv_table import CsvTable
from sqlearn.data.files.table import Table
from sqlearn.data.files.workbook import WorkbookTable

TABLE_ENDINGS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")
_TABLE_LOGS = {"Delta Lake": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}
_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def open_table(path: Path, expected: Collection[str] = (), codes: Declarations = NO_CODES) -> Table:
    """Open CSV, Parquet or .xlsx. ``expected`` names some columns, to help find the header."""
    if not path.exists():
        raise ValueError(f"{path} does not exist. Check the name and the folder.")
    if not path.is_file():
        raise ValueError(f"{path} is a folder or a pipe. Name a CSV, Parquet or .xlsx file.")
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == _ZIP:
        return WorkbookTable(path, expected, codes)
    if magic == _OLD_WORKBOOK:
        raise ValueError(
            f"{path} is an .xls workbook, or has a password. Save it as plain .xlsx or as CSV."
        )
    if path.suffix.lower() == ".parquet" or (
        magic == b"PAR1" and not path.name.lower().endswith(TABLE_ENDINGS)
    ):
        from sqlearn.data.files.parquet_table import ParquetTable  # Slow to import.

        return ParquetTable(path, codes)
    return CsvTable(path, expected, codes)


def data_files(paths: Iterable[Path]) -> list[Path]:
    """Put the tables inside each folder in its place, and refuse to count a file twice."""
    files: dict[Path, Path] = {}
    for path in paths:
        for file in _tables_inside(path) if path.is_dir() else [path]:
            if file.resolve() in files:
                raise ValueError(f"{file} is given twice, so its rows would count twice.")
            files[file.resolve()] = file
    return list(files.values())


def _tables_inside(folder: Path) -> list[Path]:
    # A folder inside such a table, a partition for one, holds replaced rows too.
    for parent in folder.resolve().parents:
        _refuse_versioned(parent)
    found = list(_walk(folder, frozenset()))
    if not found:
        raise ValueError(f"{folder} holds no file that ends in {', '.join(TABLE_ENDINGS)}.")
    return found


def _walk(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Links are followed, but for one that leads back to a folder that is being read."""
    if folder.resolve() in above:
        return
    _refuse_versioned(folder)
    for path in sorted(folder.iterdir()):
        if path.name.startswith(("_", ".", "~$")):  # Spark and Excel keep their records there.
            continue
        if path.is_dir():
            yield from _walk(path, above | {folder.resolve()})
        elif not path.exists():
            raise ValueError(
                f"{path} is a link to nothing, so rows may be lost. Mend or delete it."
            )
        elif path.is_file() and path.name.lower().endswith(TABLE_ENDINGS):
            yield path


def _refuse_versioned(folder: Path) -> None:
    for kind, log in _TABLE_LOGS.items():
        if any(folder.glob(log)):
            raise ValueError(
                f"{folder} holds a table in {kind} format, whose files include deleted and "
                "replaced rows. Export its current rows to Parquet, and give that."
            )


def check_outputs(outputs: dict[str, Path | None], inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work, an output that would replace an input or another output."""
    taken = {_identity(path): f"the input {path}" for path in inputs if path is not None}
    for option, path in outputs.items():
        if path is None:
            continue
        if path.is_dir():
            raise ValueError(f"{option} {path} is a folder; name a file to write.")
        if (identity := _identity(path)) in taken:
            raise ValueError(
                f"{option} {path} would overwrite {taken[identity]}. Choose another name."
            )
        taken[identity] = f"the file for {option}"


def _identity(path: Path) -> object:
    """The same for every name of one file, on file systems that ignore case too."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()
