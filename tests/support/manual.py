"""The pages of the manual, and the commands in them."""

import itertools
import re
import shlex
from pathlib import Path

import numpy as np

from support import networks

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md")), ROOT / "examples/README.md"]
_TABLE_OF_GUIDES = re.search(r"(?s)\| Guide \|.*?\n\n", README.read_text())[0]
GUIDES = [README, *(ROOT / each for each in re.findall(r"\((docs/.+?\.md)\)", _TABLE_OF_GUIDES))]
_BEFORE_THE_PROGRAM = re.compile(r"\w+=.*|python3?|-m")


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text())


def command_lines(script):
    """The arguments of each `closeup` that the script runs."""
    found = []
    for line in script.replace("\\\n", " ").splitlines():
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        for _, group in itertools.groupby(words, lambda word: not word.strip("();<>|&")):
            command = list(itertools.dropwhile(_BEFORE_THE_PROGRAM.fullmatch, group))
            if command and Path(command[0]).name == "closeup":
                found.append(command[1:])
    return found


def helmet_classifier(path):
    """Two classes, by the crop's colour."""
    body = """
        features = Conv(images, kernels)
        pooled = GlobalAveragePool(features)
        output = Flatten(pooled)
    """
    kernels = np.random.default_rng(0).normal(size=(2, 3, 3, 3))
    return networks.save(path, [1, 3, 32, 32], body, kernels=kernels)
