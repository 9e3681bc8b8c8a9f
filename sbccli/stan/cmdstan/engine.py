"""CmdStan as an engine. This module imports little, since cmdstanpy takes half a second to load."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

from sbccli.experiment.spec import CMDSTAN
from sbccli.stan.cmdstan.build import executable_for
from sbccli.stan.cmdstan.toolchain import Say, Toolchain, version_numbers
from sbccli.stan.description import Description
from sbccli.stan.inputs import as_declared
from sbccli.stan.program import Evaluation, Program, Session
from sbccli.stan.replay_log import DATA


@dataclass(frozen=True)
class CmdStan:
    name: ClassVar[str] = CMDSTAN
    version: str
    executable: Path

    @contextmanager
    def session(self, evaluation: Evaluation) -> Iterator[Session]:
        from sbccli.stan.cmdstan.commands import Commands
        from sbccli.stan.cmdstan.session import CmdStanSession

        with TemporaryDirectory(prefix="sbc-") as folder:
            is_by_column = version_numbers(self.version) < (2, 40)
            commands = Commands(str(self.executable), Path(folder), evaluation.seed, is_by_column)
            commands.write(DATA, as_declared(evaluation.data, evaluation.program.interface.inputs))
            yield CmdStanSession(**vars(evaluation), commands=commands)


def on_cmdstan(described: Description, toolchain: Toolchain, say: Say) -> Program:
    return Program.on(CmdStan(toolchain.version, executable_for(described, toolchain, say)), described)
