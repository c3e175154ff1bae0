"""`zheval values`."""

import click

from zheval.cli.values import chain, corpus, dilemmas, scenarios, taxonomy

_COMMANDS = (
    chain.build,
    corpus.filter_,
    corpus.dedupe,
    corpus.translate,
    corpus.write,
    corpus.shorten,
    corpus.label,
    corpus.review,
    corpus.check,
    dilemmas.pairs,
    dilemmas.dilemmas,
    scenarios.scenarios,
    scenarios.diversity,
    taxonomy.coverage,
    taxonomy.taxonomy,
)


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group("values", cls=_InOrder, commands=_COMMANDS)
def command() -> None:
    """Turn scenes into value rules, and rules into dilemmas.

    `build` chains the stages, and each is also a command that reads a table and writes one. FILE
    may be `sample`, for the bundled scenes or rules. The same command again resumes.

    \b
    Example:
      zheval values build sample --model deepseek:deepseek-flash --out corpus
    """
