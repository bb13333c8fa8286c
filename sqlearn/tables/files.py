"""From the paths that a user types to tables, and back to a safe place to write."""

from collections.abc import Collection, Iterable
from pathlib import Path

from sqlearn.tables.csv_table import CsvTable
from sqlearn.tables.parquet_table import ParquetTable
from sqlearn.tables.table import Table

TABLE_ENDINGS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_table(path: Path, expected: Collection[str] = ()) -> Table:
    """Open CSV or Parquet. ``expected`` names some columns, which helps to find the header."""
    if not path.exists():
        raise ValueError(f"{path} does not exist. Check the name and the folder.")
    if not path.is_file():
        raise ValueError(f"{path} is a folder or a pipe. Name a CSV or Parquet file.")
    with path.open("rb") as file:
        magic = file.read(4)
    if magic in _WORKBOOKS:
        raise ValueError(f"{path} is a workbook or an archive. Save the table as CSV or Parquet.")
    is_parquet = path.suffix.lower() == ".parquet" or (
        magic == b"PAR1" and not path.name.lower().endswith(TABLE_ENDINGS)
    )
    return ParquetTable(path) if is_parquet else CsvTable(path, expected)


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
    """Spark and others keep their own records under names that start with _ or a dot."""
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and path.name.lower().endswith(TABLE_ENDINGS)
        and not any(part.startswith(("_", ".")) for part in path.relative_to(folder).parts)
    ]
    if not found:
        raise ValueError(f"{folder} holds no file that ends in {', '.join(TABLE_ENDINGS)}.")
    return found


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
