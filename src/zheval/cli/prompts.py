"""`zheval prompts`."""

import click

from zheval.cli.options import benchmark_options, data_option, json_option, store_option


@click.command("prompts")
@click.argument("benchmarks", nargs=-1, required=True, metavar="BENCHMARK...")
@data_option
@benchmark_options
@store_option
@json_option
def command(
    benchmarks: tuple[str, ...],
    data: str | None,
    store: str | None,
    as_json: bool,
    **defaults: object,
) -> None:
    """Print the exact requests, as JSON lines. Needs no model.

    Requests that depend on a reply, such as a second turn or a judge's, are not printed.

    \b
    Example:
      zheval prompts cmmlu --protocol official-chat --subjects agronomy --limit 1
    """
    from zheval.cli.output import print_json
    from zheval.cli.progress import TerminalObserver
    from zheval.runner.evaluation import data_path
    from zheval.runner.job import Job
    from zheval.runner.prompts import list_prompts, request_fields
    from zheval.store import Store

    with Store(store) as opened:
        list_prompts(
            Job(opened, observer=TerminalObserver(progress=False)),
            benchmarks,
            lambda item, request: print_json({"item": item, **request_fields(request)}),
            data=data_path(data),
            defaults=defaults,
        )
