"""The report as a page, in a real browser."""

import json
import re
import shutil
import subprocess

import numpy as np
import onnx
import pytest
from browser import Browser
from language_models import VOCABULARY, llama
from nets import command, net, normal

import bitwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
NODE_NAMES = "#nodes tbody .name"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    running = Browser(CHROMIUM, tmp_path_factory.mktemp("profile"))
    yield running
    running.close()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def page(browser, path):
    """Whatever a test does, the page may neither complain, nor ask for another file, nor draw nonsense."""
    yield browser
    assert browser.complaints() == []
    assert set(browser.requests()) == {path.as_uri()}
    assert not re.search(
        r"NaN|undefined|Infinity|\bnull\b|\[object", browser.value("document.querySelector('main').outerHTML")
    )


def sections(page):
    return page.value("[...document.querySelectorAll('section')].map((own) => own.id)")


def rewrite(path, **fields):
    """Gives the page's report other fields, as a run would that takes too long to make here."""
    start, data, end = re.fullmatch(r'(.*id="report">)(.*?)(</script>.*)', path.read_text(), re.DOTALL).groups()
    path.write_text(start + json.dumps(json.loads(data) | fields) + end)


def test_it_shows_what_the_json_holds(page, path, model, samples_file, tmp_path):
    data = tmp_path / "report.json"
    command(
        "quantize",
        model,
        "--data",
        samples_file,
        "-o",
        tmp_path / "out.onnx",
        "--input-type",
        "uint8",
        "--report",
        path,
        "--report",
        data,
    )
    report = json.loads(data.read_text())
    page.open(path)
    assert page.texts(".verdict") == ["Pass"]
    assert f"{report['size']['before'] / 1000:.1f} kB → {report['size']['after'] / 1000:.1f} kB" in page.texts(
        ".tile p"
    )
    assert page.texts("#outputs td")[:2] == ["y", f"{report['outputs'][0]['snr_db']:.1f} dB"]
    name, kind, _, scale, zero_point = page.texts("#ports td")
    port = report["quantized_ports"][0]
    assert (name, kind, np.float32(scale), int(zero_point)) == (
        "x",
        "uint8",
        np.float32(port["scale"]),
        port["zero_point"],
    )
    assert page.texts(NODE_NAMES) == [node["name"] or "\N{EN DASH}" for node in report["nodes"]]
    assert not {"search", "training"} & set(sections(page))


def test_a_language_models_figures(page, path):
    ids = np.random.default_rng(0).integers(0, VOCABULARY, (4, 12))
    empty = {f"past_key_values.{i}.{part}": np.zeros((1, 2, 0, 16), "f") for i in (0, 1) for part in ("key", "value")}
    data = [{"input_ids": row[None], "attention_mask": np.ones((1, 12), "int64"), **empty} for row in ids]
    report = bitwright.quantize(llama(), data, precision="w4").report
    path.write_text(report.to_html())
    page.open(path)
    assert {"Perplexity", "KL divergence", "on 48 tokens", "KL divergence in decoding"} <= set(page.texts(".tile p"))
    assert f"{report.language.kl_divergence:.3g}" in page.texts(".tile strong")


def test_sections_without_data_are_left_out(page, path, model):
    path.write_text(bitwright.quantize(model, no_check=True).report.to_html())
    page.open(path)
    assert page.texts(".verdict") == ["Not run"]
    assert sections(page) == ["notes", "nodes"]


def test_a_failed_comparison_is_written_too(page, path, model, proto, samples):
    weight = proto.graph.initializer[1]
    weight.CopyFrom(onnx.numpy_helper.from_array(-onnx.numpy_helper.to_array(weight), weight.name))
    with pytest.raises(bitwright.Error) as raised:
        bitwright.compare(model, proto, samples, report=path)
    assert path.read_text() == raised.value.report.to_html()
    page.open(path)
    assert page.texts(".verdict") == ["Fail"]
    assert page.texts("#outputs .meter.bad")[0] == "-6.0 dB"  # The error is twice the signal.
    assert page.texts("li.bad") == [f"Failure{line}" for line in raised.value.report.failures]


def test_the_worst_layers_fix_works_when_pasted(page, path, proto, samples, tmp_path):
    first, _, second = proto.graph.node
    first.name, second.name = 'it\'s $(exit 1) *  "a"!', "`exit 1`; \\ b"
    report = bitwright.quantize(proto, samples, report=path).report
    worst = min(report.layers, key=lambda layer: layer.harm_snr_db or 200)
    page.open(path)
    assert page.texts("#harm .name")[0] == worst.name
    page.click("#harm .fix button")
    pasted = page.value("getSelection().toString()")
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\0' {pasted}"], text=True).split("\0")[:-1]
    assert words == worst.fix

    onnx.save(proto, tmp_path / "net.onnx")
    np.save(tmp_path / "x.npy", samples)
    command("quantize", tmp_path / "net.onnx", "--data", tmp_path / "x.npy", "-o", tmp_path / "out.onnx", *words)
    assert {node.name: node.precision for node in bitwright.inspect(tmp_path / "out.onnx").nodes}[worst.name] == "float"


def test_a_chosen_layer_shows_its_distribution(page, path, model, samples):
    layers = {layer.name: layer for layer in bitwright.quantize(model, samples, report=path).report.layers}
    page.open(path)
    assert page.value("document.querySelectorAll('#depth .dot').length") == len(layers) > 1
    for index, name in enumerate(page.texts("#harm .name")):
        page.click("#harm .name", index)
        assert page.value("document.querySelector('#distribution select').value").startswith(name)
        assert len(page.texts("#distribution .bin")) == np.count_nonzero(layers[name].distribution.counts)
        assert f"to {layers[name].distribution.max:.4g}." in page.texts("#distribution figcaption")[0]
    assert index > 0


def test_training_has_its_curves(page, path, model, samples):
    bitwright.train(model, samples, epochs=3, report=path)
    page.open(path)
    lengths = page.value("[...document.querySelectorAll('#training .curve')].map((own) => own.points.length)")
    assert lengths[:3] == [3, 4, 4]  # Epoch 0 has no training loss.


def test_a_search_lists_its_tries(page, path, model, samples):
    points = bitwright.quantize(model, samples, min_snr=41, keep_failed=True, report=path).report.search.points
    page.open(path)
    assert page.texts("#search td[data-title=SNR]") == [f"{point.snr_db:.1f} dB" for point in points]
    assert len(points) > 1


def test_a_search_shows_its_choice_against_the_budget(page, path, model):
    bitwright.quantize(model, report=path)
    point = {"flips": None, "drop": None, "met": True, "chosen": False}
    points = [
        point | {"size": 1000, "cost": 0.3, "snr_db": 12, "raised": [], "met": False},
        point | {"size": 4000, "cost": 1.0, "snr_db": 200, "raised": ["first=float", "second=float"]},
        point | {"size": 2000, "cost": 0.5, "snr_db": 24, "raised": ["first=float"], "chosen": True},
    ]
    rewrite(path, search={"budget": {"min_snr_db": 20}, "points": points})
    page.open(path)
    height = "document.querySelector('#search {}').getBoundingClientRect().y".format
    from_the_top = [page.value(height(kind)) for kind in [".dot.accent", ".dot.good", ".rule", ".dot.neutral"]]
    assert from_the_top == sorted(set(from_the_top))
    page.click("#search summary", 1)
    assert page.texts("#search details .name") == ["first=float"]


def test_ten_thousand_nodes_are_sorted_and_searched(page, path, model):
    bitwright.quantize(model, report=path)
    numbers = np.random.default_rng(0).permutation(10_000).tolist()
    nodes = [{"name": f"block{i}", "op": "Conv", "precision": "int8"} for i in numbers]
    for node in nodes[::1000]:
        node |= {"op": "Softmax", "precision": "float", "reason": "it has no integer kernel"}
    spread = {"min": 0, "max": 1, "counts": [5, 0, 1]}
    layers = [node | {"snr_db": i / 200, "distribution": spread} for node, i in zip(nodes, numbers, strict=True)]
    rewrite(path, nodes=nodes, layers=layers)
    page.open(path)
    assert page.texts(NODE_NAMES) == [f"block{i}" for i in numbers[:50]]
    assert page.value("document.querySelectorAll('#depth .dot').length") == 10_000

    page.click("#nodes th button", 1)
    assert page.texts(NODE_NAMES) == [f"block{i}" for i in range(50)]
    page.click("#nodes .row button", 1)
    assert page.texts(NODE_NAMES) == [f"block{i}" for i in range(50, 100)]
    page.click("#nodes th button", 1)
    assert page.texts(NODE_NAMES)[:2] == ["block9999", "block9998"]

    page.type("#nodes input", "KERNEL softmax")
    assert page.texts(NODE_NAMES) == [f"block{i}" for i in sorted(numbers[::1000], reverse=True)]
    page.type("#nodes input", ".*")
    assert page.texts("#nodes [role=status]") == ["No node matches"]


def test_names_stay_text(page, path, tmp_path):
    shown = {
        "</script><script>document.title = 'taken'</script>": None,
        "<!--<script>": None,
        "<img src=missing.png onerror=\"document.title = 'taken'\">": None,
        "&lt; REPORT_JSON @script@ ${1} \\u003c": None,
        "__proto__": None,
        "a\N{RIGHT-TO-LEFT OVERRIDE}b\x1b\n": r"a\u{202e}b\u{1b}\u{a}",
        "畳み込み": None,
    }
    steps = " ".join(f"v{i + 1} = Conv(v{i}, w{i})" for i in range(len(shown)))
    weights = {f"w{i}": (4, 4, 1, 1) for i in range(len(shown))}
    model = net(f"(float[N,4,4,4] v0) => (float[N,4,4,4] v{len(shown)}) {{ {steps} }}", **weights)
    for node, name in zip(model.graph.node, shown, strict=True):
        node.name = name
    model.graph.input[0].name = model.graph.node[0].input[0] = "<b>x</b>"
    model.graph.output[0].name = model.graph.node[-1].output[0] = "</SCRIPT ><b>y"
    onnx.save(model, file := tmp_path / "<b>net.onnx")
    bitwright.quantize(file, normal(16, 4, 4, 4), report=path, input_type="uint8", keep_failed=True)

    page.open(path)
    assert page.texts(NODE_NAMES) == [text or name for name, text in shown.items()]
    assert page.texts("#outputs .name") == ["</SCRIPT ><b>y"]
    assert page.texts("#ports .name") == ["<b>x</b>"]
    assert "<b>net.onnx" in page.value("document.title")
    assert page.value("[document.scripts.length, document.images.length]") == [2, 0]


def test_the_policy_refuses_any_other_script(browser, path, model):
    html = bitwright.quantize(model).report.to_html()
    path.write_text(html.replace("</body>", "<script>window.added = true</script></body>"))
    browser.open(path)
    assert browser.value("window.added") is None
    assert "Content Security Policy" in json.dumps(browser.complaints())


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_phone_in_either_scheme(page, path, proto, samples, scheme):
    proto.graph.node[0].name = "long" * 500
    bitwright.quantize(proto, samples, report=path)
    page.open(path, width=360, scheme=scheme)
    assert page.value("document.documentElement.scrollWidth") <= 360
    paper, ink = (
        int(re.search(r"\d+", page.value(f"getComputedStyle(document.body).{part}"))[0])
        for part in ["backgroundColor", "color"]
    )
    assert (paper - ink if scheme == "light" else ink - paper) > 150
