import logging

import attrs
import pytest

from closeup.photos import PhotoJob


@pytest.fixture
def job(paint, tmp_path, monkeypatch, caplog):
    """Runs a `PhotoJob` in an empty folder. Keywords that aren't the job's go to `run`."""
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO)

    def run(*paths, server=paint.client, **keywords):
        own = {x: keywords.pop(x) for x in attrs.fields_dict(PhotoJob) if x in keywords}
        return PhotoJob(paths, **own).run(server, **keywords)

    return run


@pytest.fixture
def files_of(job):
    """Runs one, and gives the names of the photos that got a result."""

    def run(*paths, **keywords):
        names = []
        job(*paths, on_result=lambda photo, _result: names.append(str(photo)), **keywords)
        return names

    return run
