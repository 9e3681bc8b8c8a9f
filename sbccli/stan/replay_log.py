"""Keeping what a fit gave to Stan and got back, with a script that repeats it."""

import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sbccli.stan.draws import Draws

SCRIPT, LOG, DATA, EXECUTABLE = "repeat.sh", "log.txt", "data.json", "model"


@dataclass
class ReplayLog:
    folder: Path
    steps: int = 0

    def needs_building(self, code: str) -> None:
        """For a fit that had no executable, the script first makes one."""
        if not self.steps:
            (self.folder / f"{EXECUTABLE}.stan").write_text(code, encoding="utf-8")
            self._add_to_script([sys.executable, "-m", "sbccli", "setup", "--compile", f"{EXECUTABLE}.stan"])

    def begin(self, command: Sequence[str], scratch: Path) -> None:
        """Each run reuses the names of its files, so their copies are numbered. Stan would read `init=3_x` as 3."""
        self.steps += 1
        words = [command[0]]
        for word in command[1:]:
            key, _, name = word.partition("=")
            if re.fullmatch(r"\w+\.(json|csv)", name):
                kept = name if name == DATA else f"step{self.steps}_{name}"
                if (scratch / name).exists():
                    shutil.copyfile(scratch / name, self.folder / kept)
                word = f"{key}={kept}"
            words.append(word)
        self._add_to_script(words)

    def _add_to_script(self, words: Sequence[str]) -> None:
        with (self.folder / SCRIPT).open("a") as script:
            if not script.tell():
                script.write('#!/bin/sh\ncd "$(dirname "$0")"\n')
            script.write(shlex.join(words) + "\n")
        (self.folder / SCRIPT).chmod(0o755)

    def keep_draws(self, chains: Sequence[Draws]) -> None:
        """As the output of the last steps, one for each chain."""
        for step, draws in enumerate(chains, self.steps - len(chains) + 1):
            path = self.folder / f"step{step}_output.csv"
            np.savetxt(path, draws.table, "%.17g", ",", header=draws.header, comments="")

    def note(self, console: str) -> None:
        with (self.folder / LOG).open("a", encoding="utf-8") as log:
            log.write(f"===== Step {self.steps} =====\n{console}\n")

    def end(self, console: str, output: Path) -> None:
        self.note(console)
        if output.exists():
            shutil.copyfile(output, self.folder / f"step{self.steps}_{output.name}")
