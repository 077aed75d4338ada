"""What the benchmarks over seeds share: configs, the pool, the table and the curves."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from robot_learning.config.loading import load_setup
from robot_learning.config.schema import Config
from robot_learning.control.rig import Rig
from robot_learning.runs.run import Run
from robot_learning.workflows.train import train

Figures = dict[str, Any]
"""One seed's numbers by name; a list is a curve, of (x, y) pairs."""
CERTIFICATE = {"certificate: later steps kept": ("≥", 0.99), "certificate: bound / worst error": ("≤", 10)}


def seed_parser(description: str) -> argparse.ArgumentParser:
    """Return a parser with the seeds and the number of processes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--first-seed", type=int, default=3000)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--curves", type=Path, help="a PNG file to draw the curves in")
    return parser


def rig_of(name: str, **sections: dict[str, Any]) -> Rig:
    """Return a bundled robot with some keys changed."""
    setup = load_setup(name)
    config = {section: keys | sections.get(section, {}) for section, keys in setup.config.model_dump().items() if keys}
    return Rig(replace(setup, config=Config.model_validate(config)))


@contextmanager
def trained(rig: Rig, seed: int, **options: Any) -> Iterator[Run]:
    """Yield a run that has had all its episodes."""
    with tempfile.TemporaryDirectory() as folder:
        for _ in train(rig, Path(folder), seed, **options):
            pass
        yield Run(folder)


def certificate_figures(figures: Figures) -> Figures:
    """Return the certificate's rows of an evaluation; they are NaN where there is none."""
    own = figures["certificate"]
    return dict(
        zip(CERTIFICATE, (own["kept"], own["bound"] / own["worst_error"]) if own else (np.nan,) * 2, strict=True)
    )


def over_seeds(measure: Callable[[int], Figures], arguments: argparse.Namespace) -> list[Figures]:
    """Return each seed's figures, having shown them as they came."""
    with ProcessPoolExecutor(arguments.jobs) as pool:
        rows = []
        for row in pool.map(measure, range(arguments.first_seed, arguments.first_seed + arguments.seeds)):
            rows.append(row)
            print(*(f"{own:.3g}" for own in row.values() if not isinstance(own, list)), file=sys.stderr)
        return rows


def print_table(
    rows: Sequence[Figures], targets: Mapping[str, tuple[str, float]], arguments: argparse.Namespace
) -> None:
    """Print each number's median and range, and how many seeds meet its target."""
    seeds = f"Seeds {arguments.first_seed}–{arguments.first_seed + arguments.seeds - 1}"
    print(f"| {seeds} | Median | Least | Most | Target | Seeds that meet it |\n|{'---|' * 6}")
    for name in (name for name, value in rows[0].items() if not isinstance(value, list)):
        values = np.array([row[name] for row in rows], float)
        sign, bound = targets.get(name, ("", 0))
        met = {"≥": values >= bound, "≤": values <= bound, ">": values > bound}.get(sign)
        verdict = "| |" if met is None else f"{sign} {bound} | {met.sum()} |"
        print(f"| {name} |", *(f"{f(values):.3g} |" for f in (np.median, np.min, np.max)), verdict, flush=True)


def run_parts(
    description: str, parts: Mapping[str, Callable[[int], Figures]], targets: Mapping[str, tuple[str, float]]
) -> None:
    """Print the table of each part that the command line names, or of all."""
    parser = seed_parser(description)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for name in arguments.parts:
        print(f"\n{name}\n")
        print_table(rows := over_seeds(parts[name], arguments), targets, arguments)
        for key in (key for key in rows[0] if key.endswith(("finished", "on the robot"))):
            print(f"Mean of `{key}`: {np.mean([row[key] for row in rows]):.3g}")


def draw_curves(panels: Mapping[tuple[str, str, str], Sequence[Figures]], path: Path) -> None:
    """Draw a panel for each (title, x label, y label), with each curve's median and range over the seeds."""
    figure = Figure((4.2 * len(panels), 3.2), layout="constrained")
    for axes, ((title, x, y), rows) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        for name in (name for name, value in rows[0].items() if isinstance(value, list)):
            points = np.array([row[name] for row in rows])
            (line,) = axes.plot(*np.median(points, axis=0).T, ".-" if points.shape[1] < 25 else "-", label=name)
            span = points[..., 1].min(axis=0), points[..., 1].max(axis=0)
            axes.fill_between(line.get_xdata(), *span, color=line.get_color(), alpha=0.15, linewidth=0)
        axes.set(title=title, xlabel=x, ylabel=y, yscale="linear" if "share" in y else "log")
        axes.legend(frameon=False, fontsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=90)
