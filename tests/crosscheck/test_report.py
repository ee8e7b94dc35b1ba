"""The page of `lockstep report`, as Chromium shows it."""

import io
import itertools
import json
import os
import shutil

import pytest
from browser import Browser
from matplotlib.image import imread
from models import ROOT, TEXT, run

HOSTILE = "<img src=x onerror=alert(1)>\"'&amp;<!--<script>alert(2)"
TINY = {"num_layers": 2, "hidden_size": 32, "seq_length": 16, "micro_batch_size": 4}
CHARTS = ("loss", "gradient-norm", "learning-rate", "throughput")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Two ranks, resumed at step 20, with markup in the names of its folder and data."""
    folder = tmp_path_factory.mktemp("runs")
    book, save = folder / f"{HOSTILE}.txt", folder / HOSTILE
    book.write_text(TEXT * 3)
    options = {"data_path": book, "save": save, "train_iters": 30, "eval_interval": 10, **TINY}
    run("train", exit_interval=20, **options)
    run("train", world_size=2, bucket_size_mb=0.02, **options)
    return save


def report(folder):
    run("report", folder)
    return folder / "report.html"


def middle(box, axis):
    return box[axis] + box["width" if axis == "x" else "height"] / 2


def read_off(browser, chart, axis, position):
    """The value at a position, from the chart's own grid lines and their labels."""
    labels = browser.texts(f"#{chart} text.{'across' if axis == 'x' else 'upward'}")
    lines = browser.boxes(f"#{chart} line.grid[{axis}1]")
    units = {"k": "e3", "M": "e6", " ms": "e-3", " µs": "e-6", " s": "", " MiB": ""}
    values = [
        float(next((text.replace(u, e) for u, e in units.items() if text.endswith(u)), text))
        for text in labels[: len(lines)]
    ]
    first, last = middle(lines[0], axis), middle(lines[-1], axis)
    return values[0] + (position - first) / (last - first) * (values[-1] - values[0])


def test_every_point_lies_where_the_axes_say(browser, trained):
    rows = [json.loads(line) for line in (trained / "metrics.jsonl").read_text().splitlines()]
    for row in rows:
        row["rate"] = row["tokens"] / row["step_seconds"]
    browser.open(report(trained))
    keys = ("loss", "grad_norm", "lr", "rate")
    series = [*zip(CHARTS, ["train"] * 4, keys, strict=True), ("loss", "valid", "valid_loss")]
    for chart, colour, key in series:
        expected = [row for row in rows if key in row]
        dots = browser.boxes(f"#{chart} g.{colour} circle")
        assert len(dots) == len(expected) > 0
        tolerance = max(row[key] for row in expected) / 100
        for dot, row in list(zip(dots, expected, strict=True))[::2]:
            step = read_off(browser, chart, "x", middle(dot, "x"))
            assert step == pytest.approx(row["step"], abs=0.05)
            value = read_off(browser, chart, "y", middle(dot, "y"))
            assert value == pytest.approx(row[key], abs=tolerance)
    figures = dict(zip(browser.texts("dt"), browser.texts("dd b"), strict=True))
    assert figures["Step"] == "30"
    assert figures["Loss"] == f"{rows[-1]['loss']:.4g}"
    assert figures["Validation loss"] == f"{rows[-1]['valid_loss']:.4g}"


def test_the_pointer_shows_a_steps_values(browser, trained):
    row = json.loads((trained / "metrics.jsonl").read_text().splitlines()[9])
    browser.open(report(trained))
    dot = browser.boxes("#loss g.train circle")[9]
    browser.call("Input.dispatchMouseEvent", type="mouseMoved", x=middle(dot, "x"), y=dot["y"])
    shown = browser.each(".reading", "getComputedStyle(e).opacity == 1 ? e.textContent : ''")
    assert "".join(shown) == f"step 10 · {row['loss']:.4g} · validation {row['valid_loss']:.4g}"


def test_memory_owners_and_timeline_show_the_records(browser, trained):
    job, snapshot = (json.loads((trained / f"{n}.json").read_text()) for n in ("job", "snapshot"))
    browser.open(report(trained))
    planned = [rank["peak_bytes"] for rank in job["ranks"]]
    for bars, expected in (("rest", planned), ("measured", snapshot["peak_rss_bytes"])):
        ends = [box["right"] for box in browser.boxes(f"#memory rect.{bars}")]
        shown = [read_off(browser, "memory", "x", end) * 2**20 for end in ends]
        assert shown == pytest.approx(expected, rel=0.01)

    assert browser.texts("#tensors code") == [tensor["name"] for tensor in job["tensors"]]
    area = [
        sum(box["width"] * box["height"] for box in browser.boxes(f"#owners rect.rank{rank}"))
        for rank in (0, 1)
    ]
    assert area[0] == pytest.approx(area[1], rel=0.03)

    events = [event for event in snapshot["events"] if event["rank"] == 0]
    reductions = [event for event in events if event["name"] == "gradient_reduce"]
    bars = browser.boxes("#timeline rect.reduce")
    assert len(bars) == len(reductions) == 2 * job["buckets"]
    assert len({round(bar["y"]) for bar in bars}) == job["buckets"]
    for bar, event in zip(bars, reductions, strict=True):
        start = read_off(browser, "timeline", "x", bar["x"]) * 1e6
        assert start == pytest.approx(event["start"], abs=snapshot["microseconds"] / 200)
    waits = [e for e in events if e.get("wait") and e["end"] - e["wait"] < snapshot["microseconds"]]
    assert len(browser.boxes("#timeline rect.transfer.wait")) == len(waits)


def test_names_stay_text(browser, trained, tmp_path):
    folder = tmp_path / os.fsdecode(HOSTILE.encode() + b"\xff\x1b")
    shutil.copytree(trained, folder)
    name = f"</title></svg></pre>{HOSTILE}"
    job, snapshot = (json.loads((folder / f"{n}.json").read_text()) for n in ("job", "snapshot"))
    job["device"] = job["ranks"][0]["host"] = job["tensors"][0]["name"] = name
    snapshot["events"][0]["name"] = name
    (folder / "job.json").write_text(json.dumps(job))
    (folder / "snapshot.json").write_text(json.dumps(snapshot))
    with (folder / "metrics.jsonl").open("a") as metrics:
        metrics.write("a line for a warning, which has the folder's name\n")
    (tmp_path / "link").symlink_to(folder)
    browser.open(report(tmp_path / "link"))
    assert browser.texts("img, script") == []
    assert browser.texts("h1") == [HOSTILE + "\ufffd\ufffd"]
    assert browser.evaluate("document.title").startswith(HOSTILE)
    assert browser.texts("pre") == [(folder / "config.yaml").read_text()]
    for place in ("#job", "#memory text.name", "#owners title", "#tensors code"):
        assert name in browser.texts(place)[0]
    assert "metrics.jsonl, line 31" in browser.texts(".warning")[0]


@pytest.mark.parametrize(("width", "scheme"), [(1200, "light"), (360, "dark")])
def test_the_page_fits_its_window_and_follows_the_colour_scheme(browser, trained, width, scheme):
    browser.open(report(trained), width, scheme)
    browser.each("details", "e.open = true")
    assert browser.evaluate("document.documentElement.scrollWidth") <= width
    for chart in (*CHARTS, "memory", "timeline"):
        labels = [box for box in browser.boxes(f"#{chart} text.across") if box["width"]]
        assert len(labels) > 1 and min(label["height"] for label in labels) >= 11
        assert all(left["right"] < right["x"] for left, right in itertools.pairwise(labels))
    pixels = imread(io.BytesIO(browser.screenshot()))[..., :3]
    assert (pixels.mean() > 0.8) if scheme == "light" else (pixels.mean() < 0.25)
    assert (pixels.max(axis=2) - pixels.min(axis=2) > 0.3).mean() > 0.01, "nothing is in colour"


def test_a_million_steps_make_a_small_page_that_keeps_a_spike(browser, tmp_path):
    special = {654_321: "9", 300_000: "null"}
    with (tmp_path / "metrics.jsonl").open("w") as metrics:
        metrics.writelines(
            f'{{"step": {step}, "loss": {special.get(step, "2")}}}\n'
            for step in range(1, 10**6 + 1)
        )
        metrics.write('{"step": 1000001, "lo')
    assert report(tmp_path).stat().st_size < 100_000
    browser.open(tmp_path / "report.html")
    assert browser.texts(".warning") == []
    assert browser.texts("dd b") == ["1,000,000", "2"]
    (extremes,) = browser.boxes("#loss .extremes")
    assert read_off(browser, "loss", "y", extremes["top"]) == pytest.approx(9, abs=0.1)
    (mark,) = browser.boxes("#loss text.not-finite")
    assert read_off(browser, "loss", "x", middle(mark, "x")) == pytest.approx(300_000, abs=8000)


def test_a_folder_with_only_a_checkpoint_says_what_it_lacks(browser, tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/checkpoint-v1", tmp_path / "old")
    browser.open(report(tmp_path / "old"))
    assert browser.texts("dd") == ["6of 12"]
    assert browser.texts("svg") == []
    assert "no record of it" in browser.texts("#timeline")[0]
