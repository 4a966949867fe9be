import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageColor
from support.processes import cbir_json

import cbir_faiss as cbir
from cbir_faiss.methods.palette import bound, matching, space


def stripes(*parts):
    """(colour, percent) pairs side by side."""
    colors = [ImageColor.getrgb(color) if isinstance(color, str) else color for color, _ in parts]
    return np.repeat(np.array([colors] * 20, np.uint8), [share for _, share in parts], axis=1)


def index_of(folder, pictures, methods="palette"):
    (folder / "photos").mkdir()
    for name, pixels in pictures.items():
        Image.fromarray(pixels).save(folder / "photos" / f"{name}.png")
    index = cbir.ImageIndex.create(folder / "index", methods)
    index.add(folder / "photos")
    return index


def found(index, *colors, k=99):
    return {hit.path.rsplit("/", 1)[1][:-4]: hit.distance for hit in index.search(colors=colors, k=k)}


def test_known_shares_on_a_default_index(tmp_path):
    shares = range(0, 101, 10)
    index = index_of(tmp_path, {share: stripes(("#d2691e", share), ("teal", 100 - share)) for share in shares}, None)
    for share in shares[1:-1]:
        hits = found(index, f"#d2691e:{share}", f"teal:{100 - share}")
        assert sorted(abs(int(name) - share) for name in hits) == [abs(int(name) - share) for name in hits]
        assert hits[str(share)] == pytest.approx(0, abs=1e-4)
    assert next(iter(found(index, "teal", "chocolate"))) == "50"
    (best,) = cbir_json("search", "--color", "d2691e:60%", "--color", "Teal", "-k", 1, "-i", index.path)
    assert best["path"].endswith("/60.png")
    assert index.palette(index.photo(best["path"])) == {"#d2691e": 60, "#008080": 40}


def test_the_rest_is_free(tmp_path):
    rests = {"with white": "white", "with navy": "navy", "with green": "green"}
    pictures = {name: stripes(("red", 30), (rest, 70)) for name, rest in rests.items()}
    hits = found(
        index_of(tmp_path, pictures | {"little": stripes(("red", 15), ("white", 85)), "all": stripes(("red", 9))}),
        "red:30",
    )
    assert list(hits)[3:] == ["all", "little"]
    assert max(hits[name] for name in rests) < 1e-4 and hits["all"] < 0.02 < 0.4 < hits["little"]


@pytest.mark.parametrize(
    ("start", "end"), [((255, 0, 90), (255, 90, 0)), ((60, 60, 60), (190, 190, 190)), ((20, 90, 200), (20, 200, 90))]
)
def test_sweeping_a_color_meets_no_edges(tmp_path, start, end):
    """The sweeps cross hue 0, the grey axis's value levels, and many cells of any RGB or HSV grid."""
    path = np.rint(np.linspace(start, end, 65)).astype(int)
    index = index_of(tmp_path, {step: stripes((tuple(path[step]), 9)) for step in range(0, 65, 8)})
    to_first = []
    for step, color in enumerate(path):
        hits = found(index, "#{:02x}{:02x}{:02x}".format(*color))
        assert abs(int(next(iter(hits))) - step) <= 5
        to_first.append(hits["0"])
    assert np.diff(to_first).min() >= 0 and np.diff(to_first).max() < 0.08


def test_greys_and_near_blacks_behave_as_the_eye_expects(tmp_path):
    colors = {
        "blue-black": "#000008",
        "red-black": "#0a0000",
        "navy": "navy",
        "warm": "#82807c",
        "grey": "#707070",
        "teal": "teal",
    }
    index = index_of(tmp_path, {name: stripes((color, 9)) for name, color in colors.items()})
    black, grey = found(index, "black"), found(index, "gray")
    assert max(black["blue-black"], black["red-black"]) < 0.1 and black["navy"] > 0.8
    assert list(grey)[:2] == ["warm", "grey"] and grey["teal"] > 3 * grey["grey"]


@given(st.integers(0, 999), st.integers(1, 12), st.integers(1, 12))
def test_pruning_never_drops_a_best_row(seed, count, k):
    random = np.random.default_rng(seed)
    points = space.from_srgb(random.integers(0, 256, (3000 * 16, 3))).reshape(3000, 16, 3).transpose(2, 0, 1)
    matrix = np.hstack([random.dirichlet(np.full(16, 0.3), 3000), *points]).astype(np.float32)
    wanted = matching.as_array([(f"#{random.bytes(3).hex()}", random.uniform(1, 100 / count)) for _ in range(count)])
    sketches, allowed = bound.sketches_of(matrix), np.ones(3000, bool)
    everything, pruned = (matching.match(wanted, matrix, sketches, allowed, depth)[1] for depth in (3000, k))
    assert len(everything) == 3000 > 2 * len(pruned)
    assert np.sort(pruned)[:k].tolist() == np.sort(everything)[:k].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"colors": ["blurple"]}, "Cannot read the colour 'blurple'"),
        ({"colors": ["red:-5"]}, "Cannot read the colour"),
        ({"colors": {"red": 70, "blue": 70}}, "add up to 140%"),
        ({"colors": {"red": 0.6, "blue": 0.4}}, "look like fractions"),
        ({"colors": [(255, 0, 0)]}, "Give a CSS name or hex"),
        ({"colors": ["red:100", "blue"]}, "leave none"),
        ({"colors": ["red"], "expand": True}, "only a count and filters"),
        ({"colors": ["red"]}, "cbir index --method palette"),
    ],
)
def test_wrong_palettes(photos, options, message):
    with pytest.raises(cbir.CbirError, match=message):
        photos.search(**options)
