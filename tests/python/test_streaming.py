"""Models whose state is fed back from frame to frame."""

import numpy as np
import pytest
from nets import net, normal
from tflite_models import Net

import bitwright

FRAMES = normal(200, 16)


def integrator(gain=1.0):
    return net(
        """(float[N,16] state, float[N,16] x) => (float[N,16] y, float[N,16] next) {
            kept = Mul(state, gain)
            next = Add(kept, x)
            [head] y = MatMul(next, w)
        }""",
        gain=gain,
        w=(16, 16),
    )


def test_run_follows_the_stream():
    got = bitwright.run(integrator(), FRAMES, feedback="next=state")["next"]
    np.testing.assert_allclose(got, FRAMES.cumsum(0), atol=1e-4)


def test_a_draw_is_a_stretch_with_the_state_that_led_to_it():
    whole = bitwright.run(integrator(), FRAMES, feedback="next=state")["next"]
    part = bitwright.run(integrator(), FRAMES, feedback={"next": "state"}, samples=20, seed=3)["next"]
    [first] = np.flatnonzero((whole == part[0]).all(1))
    assert first > 0
    np.testing.assert_array_equal(part, whole[first : first + 20])


def test_errors_build_up_when_judging():
    exact, leaky = (bitwright.run(integrator(gain), FRAMES, feedback="next=state")["next"] for gain in (1.0, 0.999))
    expected = 10 * np.log10((exact**2).sum() / ((exact - leaky) ** 2).sum())
    report = bitwright.compare(integrator(), integrator(0.999), FRAMES, feedback="next=state", threads=3)
    assert expected < 30  # one step alone has 60 dB
    assert report.outputs[1].snr_db == pytest.approx(expected, abs=0.1)


def test_calibrates_on_the_state_and_judges_on_the_end_of_the_stream(tmp_path):
    result = bitwright.quantize(integrator(0.9), FRAMES, feedback="next=state", precision="w8a8")
    assert (result.report.calibration_samples, result.report.evaluation_samples) == (175, 25)
    ranges = {own.name: own.max for own in result.report.input_ranges}
    assert ranges["state"] > FRAMES.max()
    result.save(tmp_path / "out.onnx")
    assert bitwright.compare(integrator(0.9), tmp_path / "out.onnx", FRAMES, feedback="next=state", min_snr=20).passed


def test_tflite(tmp_path):
    lite = Net()
    x, state = lite.input([1, 16], name="x"), lite.input([1, 16], name="state")
    total = lite.tensor([1, 16], name="next")
    lite.node("ADD", [x, state], [total])
    got = bitwright.run(lite.save(tmp_path / "net.tflite", [total]), FRAMES, feedback="next=state")
    np.testing.assert_allclose(got["next"], FRAMES.cumsum(0), atol=1e-4)


@pytest.mark.parametrize(
    ("feedback", "message"),
    [
        ("next", "write OUTPUT=INPUT"),
        ("nxt=state", "'nxt' is no output .* did you mean 'next'"),
        ("next=y", "'y' is no input"),
        (["next=state", "y=state"], "fed twice"),
        (["next=state", "y=x"], "leaves no input"),
    ],
)
def test_bad_feedback(feedback, message):
    with pytest.raises(bitwright.Error, match=message):
        bitwright.run(integrator(), FRAMES, feedback=feedback)


def test_an_output_that_does_not_fit():
    model = net("(float[1,16] x, float[1,16] s) => (float[1,32] y) { y = Concat<axis=1>(x, s) }")
    with pytest.raises(bitwright.Error, match=r"'y' is \[1,32\], which does not fit the input 's'"):
        bitwright.run(model, FRAMES, feedback="y=s")
