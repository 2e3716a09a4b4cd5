"""See and check a stream before training. Exit status: 0, 1 for a difference, 2 for bad usage or input."""

from __future__ import annotations

import argparse
import io
import json
import os
import sys
import warnings
from typing import Any, Sequence

from ..arguments import amounts, printable
from ..environment import require
from ..plans.rows import fills_rows, row_shape
from ..stream.fit import faults_in
from ..stream.share import TAILS, Share
from ..stream.standalone import Stream
from ..verify.busy import loads_of
from ..verify.comparison import Comparison
from ..verify.parity import ROUTES, check_parity
from ..verify.trace import Trace, ranks_in
from ..version import __version__
from . import explain, plan_options, plot, preview, record
from .planned import add_config_options, planned
from .source import add_file_options


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    end = words.index("--") if words[:1] == ["record"] and "--" in words else len(words)
    arguments = _parser().parse_args(words[:end], argparse.Namespace(job=words[end + 1 :]))
    if isinstance(sys.stdout, io.TextIOWrapper):  # A class name must not stop the report on a narrow terminal.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell("warning", message)
            status: int = arguments.run(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as in `xsampler preview ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        _tell("error", error)
        return 2
    except OverflowError as error:
        _tell("error", f"A number in the input is too large ({error}). Pass a smaller one.")
        return 2
    except RecursionError:
        _tell("error", "A list or dict in the input is nested too deeply, or contains itself. Make it flat.")
        return 2
    except KeyboardInterrupt:
        return 130


def _tell(kind: str, message: object) -> None:
    print(f"xsampler: {kind}: {printable(str(message) or type(message).__name__)}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="xsampler", description=__doc__)
    parser.add_argument("--version", action="version", version=f"xsampler {__version__}")
    commands = parser.add_subparsers(required=True, dest="command")

    def command(run: Any, with_plan: bool) -> argparse.ArgumentParser:
        own = commands.add_parser(
            run.__name__[1:],
            help=run.__doc__,
            description=run.__doc__,
            usage="%(prog)s SOURCE [--plan PLAN | --config FILE] [options]" if with_plan else None,
            epilog=plan_options.describe_plans() if with_plan else None,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        own.set_defaults(run=run)
        own.add_argument("--json", action="store_true", help="print the result as JSON")
        if with_plan:
            _add_stream_options(own)
            plan_options.add_plan_options(own)
            add_config_options(own)
        return own

    own = command(_preview, with_plan=True)
    place = own.add_mutually_exclusive_group()
    place.add_argument("--epoch", type=int, default=0, help="the epoch to show (default: 0)")
    place.add_argument("--update", type=int, metavar="N", help="show the samples of this update, from 0 in the run")
    own.add_argument("--plot", metavar="FILE", help="draw the class proportions and the batches into this picture")
    explain.add_options(command(_explain, with_plan=False))
    own = command(_parity, with_plan=True)
    own.add_argument("--epochs", type=int, default=2, help="how many epochs to compare (default: 2)")
    own.add_argument(
        "--route", choices=ROUTES, default=ROUTES[0], help=f"how MindSpore loads the data (default: {ROUTES[0]})"
    )
    own.add_argument("--max-steps", type=int, help="compare only this many steps of each rank's epochs")
    own = command(_diff, with_plan=False)
    own.add_argument("traces", nargs=2, metavar="TRACE", help="a folder that xsampler.Trace recorded into")
    own.add_argument("--tolerance", type=float, default=0.0, help="the relative gap to accept in floats, such as 1e-5")
    own.add_argument("--plot", metavar="FILE", help="draw the logged numbers of both runs into this picture")
    usage = "%(prog)s FOLDER [--keep N] -- COMMAND"
    own = commands.add_parser("record", help=record.run.__doc__, description=record.run.__doc__, usage=usage)
    own.set_defaults(run=record.run)
    own.add_argument("folder", metavar="FOLDER", help="it gets a subfolder for each of the job's loaders")
    own.add_argument("--keep", type=int, default=0, metavar="N", help="also save the arrays of the first N steps")
    return parser


def _add_stream_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        nargs="?",
        metavar="SOURCE",
        help="an image folder, a label file, the prefix of token files, or a count",
    )
    add_file_options(parser)
    parser.add_argument("--world-size", type=int, default=1, help="the number of ranks (default: 1)")
    parser.add_argument("--tail", choices=TAILS, default="even", help="how to complete the last step (default: even)")
    parser.add_argument("--echo", type=int, default=1, help="steps in a row with each batch (default: 1)")
    parser.add_argument("--merge", type=int, default=1, help="batches joined into one (default: 1)")
    parser.add_argument("--split", type=int, default=1, help="parts that each batch is cut into (default: 1)")
    parser.add_argument(
        "--batches-per-update", type=_ramp, metavar="N", help="batches in an update, or a ramp such as 0:16,1000:64"
    )


def _ramp(text: str) -> dict[int, int]:
    try:
        stages = [stage.split(":") for stage in text.strip("{} ").split(",")] if ":" in text else [["0", text]]
        ramp = {int(first): int(size) for first, size in stages}
    except ValueError:
        ramp = {}
    if not ramp or len(ramp) < len(stages):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number, or a ramp such as 0:16,1000:64")
    return ramp


def _stream_options(arguments: argparse.Namespace) -> dict[str, Any]:
    names = "world_size", "tail", "echo", "merge", "split", "batches_per_update"
    return {name: getattr(arguments, name) for name in names}


def _preview(arguments: argparse.Namespace) -> int:
    """Show one epoch: steps, fillers, coverage, repeats and class proportions."""
    if arguments.plot:
        require("matplotlib", "plot")
        inputs = [arguments.source, arguments.config, *(entry.partition("=")[2] for entry in arguments.data)]
        if os.path.realpath(arguments.plot) in [os.path.realpath(path) for path in inputs if path]:
            raise ValueError("--plot names one of the input files, which would be overwritten. Pass another file.")
    plan, title, size, find_classes, lengths = planned(arguments)
    stream = Stream(plan, **_stream_options(arguments))
    if arguments.update is not None:
        if arguments.plot:
            raise ValueError("--plot draws an epoch, and --update shows one update. Pass only one of them.")
        update = preview.figures_of_update(stream, arguments.update, find_classes())
        print(json.dumps(update) if arguments.json else preview.text_of_update(update))
        _tell("note", "This is for a run that never changed. For what a run has really trained, use xsampler explain.")
        return 0
    stream.set_epoch(arguments.epoch)
    first = stream.share()
    faults = faults_in(first)
    if faults:  # A new run would stop at these. `--update` goes on, since it looks into a run that exists.
        raise ValueError(faults[0])
    shares = [Share(plan, rank, first.layout, first.tail, first.position) for rank in range(stream.world_size)]
    classes, loads = find_classes(), None
    figures = {"plan": title, **preview.figures_of(shares, size, classes)}
    if lengths is not None:
        rows, width = row_shape(plan) if fills_rows(plan) else (0, 0)
        loads = loads_of(shares, amounts("lengths", lengths), figures["steps_counted"], packed=bool(rows))
        figures.update(preview.figures_of_loads(loads, shares, rows * width))
    if arguments.plot:
        plot.draw(arguments.plot, figures, shares, classes, loads)
    print(json.dumps(figures) if arguments.json else preview.text_of(figures))
    return 0


def _explain(arguments: argparse.Namespace) -> int:
    """Say what a run has really trained: the samples of one update, or the updates of one sample."""
    print(explain.answer(arguments))
    return 0


def _parity(arguments: argparse.Namespace) -> int:
    """Check that PyTorch and MindSpore load the same batches on every rank."""
    options = {name: getattr(arguments, name) for name in ("epochs", "route", "max_steps")}
    plan = planned(arguments).plan
    return _report(check_parity(plan, **_stream_options(arguments), **options, raises=False), arguments.json)


def _diff(arguments: argparse.Namespace) -> int:
    """Find the first step in which two recorded runs differ."""
    first, second = arguments.traces
    comparison = Trace(first).diff(second, tolerance=arguments.tolerance)
    if arguments.plot:
        plot.draw_numbers(arguments.plot, [(path, ranks_in(path)) for path in arguments.traces])
    return _report(comparison, arguments.json)


def _report(comparison: Comparison, as_json: bool) -> int:
    where = comparison.difference
    fields = {"ok": comparison.ok, **vars(comparison), "difference": where and where._asdict()}
    print(json.dumps(fields) if as_json else comparison)
    return 0 if comparison.ok else 1
