import logging

import attrs
import pytest

from closeup.search import Index, IndexJob
from support import indexes


@pytest.fixture
def index(looking, tmp_path, monkeypatch, caplog):
    """Runs an `IndexJob` in an empty folder. Keywords that aren't the job's go to `run`."""
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path / "home")
    caplog.set_level(logging.INFO)

    def run(*paths, server=looking.client, out="library", **keywords):
        own = {x: keywords.pop(x) for x in attrs.fields_dict(IndexJob) if x in keywords}
        return IndexJob(paths or ["in"], out=out, **own).run(server, **keywords)

    return run


@pytest.fixture
def held():
    """The file of each entry of an index."""

    def files(folder="library"):
        with Index(folder) as opened:
            return [file for file, _ in indexes.contents(opened)]

    return files
