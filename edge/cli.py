"""The `gazed` command. Each subcommand lives with its package and loads only when called."""

import importlib

import click

from edge import __version__
from edge.core.errors import describe
from edge.core.plugins import skip_pydantic_plugins

# Name: the module that defines a click command of that name, and a line for `gazed --help`.
COMMANDS = {
    "demo": ("edge.commands.demo", "Calibrate and stream on a virtual headset."),
    "cameras": ("edge.commands.cameras", "List cameras and write starter settings."),
    "run": ("edge.commands.run", "Stream gaze from cameras or files."),
    "control": ("edge.commands.control", "Calibrate, recentre or query a running daemon."),
    "listen": ("firmware_bridge.command", "Print a gaze stream as JSON lines."),
    "track": ("edge.commands.track", "Find pupils in a video, a recording or images."),
    "process": ("edge.commands.process", "Track and calibrate recordings again."),
    "calibrate": ("edge.commands.calibrate", "Fit a calibration from files."),
    "marker": ("edge.commands.marker", "Make a printable calibration marker."),
    "intrinsics": ("edge.commands.intrinsics", "Measure a lens from checkerboard views."),
    "convert": ("edge.commands.convert", "Turn a recording into CSV and video."),
    "report": ("edge.commands.report", "Summarise a recording as one HTML page."),
    "collect": ("training.collect.command", "Capture and label eye images for training."),
    "train": ("training.command", "Train or fine-tune the networks."),
    "evaluate": ("benchmarks.evaluate", "Score models on a labelled folder."),
    "export": ("export.command", "Quantize, verify and compile models."),
    "bundle": ("export.bundle", "Make an offline archive for a Jetson."),
    "flash": ("export.flash", "Install a bundle on headsets."),
    "doctor": ("edge.commands.doctor", "Check this machine and name remedies."),
    "bench": ("benchmarks.bench", "Measure per-frame latency."),
}

EXTRA_OF_MODULE = {
    "huggingface_hub": "training",
    "matplotlib": "plots",
    "picamera2": "pi",
    "pycuda": "jetson",
    "pylsl": "lsl",
    "safetensors": "training",
    "torch": "training",
    "zmq": "pupil",
}


class Commands(click.Group):
    """Turns the errors that bad input or a missing device raise into one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        skip_pydantic_plugins()
        return getattr(importlib.import_module(COMMANDS[name][0]), name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)
        except (click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except ModuleNotFoundError as error:
            module = (error.name or "").partition(".")[0]
            if module not in EXTRA_OF_MODULE:
                raise
            raise click.ClickException(
                f"this needs {module}. In the gazed folder, run: "
                f'pip install ".[{EXTRA_OF_MODULE[module]}]"'
            ) from error
        except (ValueError, OSError, RuntimeError, MemoryError) as error:
            if ctx.params["traceback"]:
                raise
            raise click.ClickException(describe(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="gazed")
@click.option("--traceback", is_flag=True, help="Show where an error was raised.")
def main(traceback: bool) -> None:
    """Eye cameras in, gaze out. Start with: gazed demo"""
