"""Each command's time and peak memory on a run of the usual size, and on one of ten times that."""

import tempfile
from pathlib import Path

from drivers import logged_run
from interfaces import seconds

SIZES = (1, 10)


def measure(folder: Path, size: int) -> dict[str, str]:
    """The bundled arm has six episodes at size 1, and the car's log two minutes."""
    run, bag = folder / "run", folder / "bag"
    figures = {"`train`": seconds("train", "arm", "--run", run, "--episodes", 6 * size)}
    seconds("evaluate", run)  # Tunes the baselines.
    for words in (("evaluate",), ("report",), ("assess",), ("episodes",), ("episodes", "--exclude", "2")):
        figures[f"`{' '.join(words)}`"] = seconds(words[0], run, *words[1:])
    for name in ("policy.onnx", "arm.urdf", "move.csv", "before_after.gif", bag.name):
        figures[f"`export -o {name}`"] = seconds("export", run, "-o", folder / name)
    figures["`import` of that bag"] = seconds("import", "arm", bag, "--run", folder / "imported")
    figures["`inherit`"] = seconds("inherit", "arm", run, "--run", folder / "heir")
    figures["`campaign` of the run, two plants"] = seconds(
        "campaign", run, "--out", folder / "campaign", "--plants", 2 * size, "--min-success", 0
    )
    car = logged_run(Path(tempfile.mkdtemp(dir=folder)), "car", 5000, 120 * size).folder
    figures["`improve`, a car's two minutes"] = seconds("improve", car)
    return figures


def main() -> None:
    """Print the table."""
    with tempfile.TemporaryDirectory() as name:
        seconds("train", "arm", "--run", Path(name) / "compiling", "--episodes", 2)
        columns = [measure(Path(tempfile.mkdtemp(dir=name)), size) for size in SIZES]
    print("| | Usual | Ten times that |\n|---|---|---|")
    for work in columns[0]:
        print(f"| {work} |", *(f"{column[work]} |" for column in columns))


if __name__ == "__main__":
    main()
