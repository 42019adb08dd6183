"""`iapctl worker`."""

import os
import sys
from typing import Annotated

import typer

from cli.terminal import open_lab
from orchestrator.errors import IapError, check_not_hidden

app = typer.Typer()


@app.command()
def worker(
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MODEL",
            help="A model to serve, as a Hugging Face id or a folder. May be repeated. Default: "
            "IAP_MODEL.",
        ),
    ] = None,
    device: Annotated[
        str,
        typer.Option(
            help="Where to run the model: auto, cpu, cuda:N, or spread to divide its layers among "
            "all GPUs."
        ),
    ] = "auto",
    per_gpu: Annotated[
        bool, typer.Option("--per-gpu", help="Start and supervise a worker for each visible GPU.")
    ] = False,
    memory_gb: Annotated[
        float | None,
        typer.Option(
            min=0.01,
            help="The gigabytes of memory to use in addition to the model's weights. Default: "
            "IAP_MEMORY_GB, or the free memory.",
        ),
    ] = None,
    trust_remote_code: Annotated[
        bool,
        typer.Option(
            "--trust-remote-code",
            help="Allow these models to run Python code from their own repositories.",
        ),
    ] = False,
    generator_url: Annotated[
        str | None,
        typer.Option(
            help="The URL of a vLLM, SGLang or llama.cpp server, for runs with --generator "
            "server. Default: IAP_GENERATOR_URL."
        ),
    ] = None,
    loader: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Start a worker, which runs queued jobs until it is stopped."""
    check_not_hidden("workers")

    from workers import cards, supervisor
    from workers.options import WorkerOptions
    from workers.parent import checked, serve

    if generator_url is not None:
        # Child processes read it there, where `ps` does not show a password.
        os.environ["IAP_GENERATOR_URL"] = generator_url
    lab = open_lab()
    models = model or [lab.settings.model]
    options = WorkerOptions(models, device, memory_gb, trust_remote_code, loader)
    if not per_gpu:
        serve(lab, options)
        return
    if device != "auto":
        raise IapError(
            "--per-gpu chooses each worker's device. Leave out --device, and choose the GPUs with "
            "CUDA_VISIBLE_DEVICES."
        )
    visible = cards.visible()
    checked(lab, options)
    command = [sys.executable, "-P", "-m", "cli", "worker", "--device=cuda"]
    command += [f"--model={name}" for name in models]
    command += [f"--memory-gb={memory_gb}"] if memory_gb else []
    command += ["--trust-remote-code"] if trust_remote_code else []
    command += [f"--loader={loader}"] if loader else []
    supervisor.supervise(command, visible)
