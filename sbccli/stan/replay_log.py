"""Keeping what a fit gave to Stan and got back, with a script that repeats it."""

import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

SCRIPT, LOG, DATA = "repeat.sh", "log.txt", "data.json"


@dataclass
class ReplayLog:
    folder: Path
    steps: int = 0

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
        with (self.folder / SCRIPT).open("a") as script:
            if self.steps == 1:
                script.write('#!/bin/sh\ncd "$(dirname "$0")"\n')
            script.write(shlex.join(words) + "\n")
        (self.folder / SCRIPT).chmod(0o755)

    def end(self, console: str, output: Path) -> None:
        with (self.folder / LOG).open("a", encoding="utf-8") as log:
            log.write(f"===== Step {self.steps} =====\n{console}\n")
        if output.exists():
            shutil.copyfile(output, self.folder / f"step{self.steps}_{output.name}")
