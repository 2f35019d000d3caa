"""What `closeup check` allows a GPU, against an imitation of one."""

from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

from closeup.accuracy.check import tallies
from closeup.accuracy.check.tallies import ON_A_CPU, ON_A_GPU
from closeup_server.plan.sizing import size_for
from support import cascades, native_rules, photos


def by_another_decoder(path):
    """FFmpeg's, with each chroma sample repeated where Pillow interpolates."""
    with av.open(path) as file:
        planes = next(file.decode(video=0)).planes
    y, *chroma = (
        np.frombuffer(each, np.uint8).reshape(-1, each.line_size)[: each.height, : each.width]
        for each in planes
    )
    blue, red = (each.repeat(2, 0).repeat(2, 1)[: len(y), : y.shape[1]] - 128.0 for each in chroma)
    rgb = [y + 1.402 * red, y - 0.344136 * blue - 0.714136 * red, y + 1.772 * blue]
    return np.dstack(rgb).round().clip(0, 255)


def test_another_decoder_passes_on_a_gpu_alone_and_a_fault_nowhere(tmp_path):
    Image.open(photos.REAL / "motorcycle_left.png").save(path := tmp_path / "a.jpg", quality=90)
    pillow_s = np.asarray(Image.open(path))

    def passes(served, tolerances):
        tally = tallies.PixelTally(*tolerances.decoding)
        tally.add(served, pillow_s)
        return tally.row().passes

    assert passes(by_another_decoder(path), ON_A_GPU)
    assert not passes(by_another_decoder(path), ON_A_CPU)
    for faulty in (pillow_s[..., ::-1], np.roll(pillow_s, 1, axis=1), pillow_s * 0.95):
        assert not passes(faulty, ON_A_GPU)


@pytest.mark.parametrize(
    ("tolerances", "scale", "passes"),
    [(ON_A_CPU, 0.5, True), (ON_A_CPU, 1.5, False), (ON_A_GPU, 1.5, True), (ON_A_GPU, 3, False)],
)
def test_scores(tolerances, scale, passes):
    objects, values = (
        tallies.ObjectTally(tolerances.score),
        tallies.ValueTally(True, tolerances.value),
    )
    plain = SimpleNamespace(
        box=(0, 0, 9, 9), label="cat", score=0.5, min_score=0.3, points=(), mask=None
    )
    served = SimpleNamespace(
        box=plain.box, label="cat", score=0.5 + scale / 100, points=(), mask=None
    )
    objects.add([served], [plain], 1, 0)
    values.add(scale / 200, 1)
    assert objects.rows()["boxes"].passes == values.row().passes == passes


@pytest.mark.parametrize(("device", "expected"), [("cpu", ON_A_CPU), ("gpu", ON_A_GPU)])
def test_the_served_config_tells_the_device(tmp_path, device, expected):
    built = cascades.build(cascades.write_config(tmp_path), size_for(device, 1))
    assert tallies.tolerances_for(native_rules.configs_in(built)["closeup_preprocess"]) == expected
