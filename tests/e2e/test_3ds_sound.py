"""The sound of the DSP and of CSND, measured in the file of --audio."""

import array
import itertools
import wave

import pytest
from harness import faultline, rom

RATE, PERIOD, LEVEL = 32728, 28, 0x4000


@pytest.fixture
def record(tmp_path):
    """Gives the left and right samples of a run, without the silence at either end."""

    def run(*arguments):
        faultline("--audio", tmp_path / "out.wav", rom("3ds", "tones"), *arguments).assert_clean()
        with wave.open(str(tmp_path / "out.wav")) as file:
            assert file.getparams()[:3] == (2, 2, RATE)
            assert 44 + 4 * file.getnframes() == (tmp_path / "out.wav").stat().st_size
            samples = array.array("h", file.readframes(file.getnframes()))
        heard = [i for i, sample in enumerate(samples[::2]) if sample]
        return (samples[2 * heard[0] + side : 2 * heard[-1] + 2 : 2] for side in (0, 1))

    return run


def assert_tone(left, right, pitch, level):
    """Half a second, with a quarter of the volume on the right."""
    rises = sum(a <= 0 < b for a, b in itertools.pairwise(left))
    assert len(left) / RATE == pytest.approx(0.5, abs=0.01)
    assert rises * RATE / len(left) == pytest.approx(pitch, rel=0.01)
    assert (max(left), -min(left)) == pytest.approx((level, level), abs=2)
    assert max(right) == pytest.approx(level / 4, abs=2)


@pytest.mark.parametrize("rate", [8000, 44100])
@pytest.mark.parametrize(
    ("device", "encoding"), [("dsp", 0), ("dsp", 1), ("dsp", 2), ("csnd", 0), ("csnd", 1)]
)
def test_a_tone_has_its_pitch_volume_and_length(device, encoding, rate, record):
    assert_tone(*record(device, encoding, rate), rate / PERIOD, LEVEL)


def test_csnd_makes_a_square_wave_of_its_own(record):
    assert_tone(*record("csnd", 3, 440 * 32), 440, 32767)


def test_csnd_decodes_ima_adpcm(record):
    left, _ = record("ima", "77f70800")
    assert list(left[:6]) == [11, 41, 104, -32, -51, -34]


@pytest.mark.parametrize(("filters", "level"), [(0, 1), (1, 1 / 2), (2, 1 / 2), (3, 1 / 4)])
def test_a_buffer_loops_and_passes_through_the_filters(filters, level, record):
    assert_tone(*record("filtered", filters), RATE / PERIOD, LEVEL * level)


def test_two_runs_sound_alike_and_hearing_changes_nothing(tmp_path):
    def run(*options):
        return faultline(*options, rom("3ds", "tones"), "csnd", 1, 22050, report=True).report

    assert run("--audio", tmp_path / "a") == run("--audio", tmp_path / "b") == run()
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize(
    ("faulty", "correct", "words"),
    [
        ("streams 150", "streams 80", "channel 0 ran out of samples"),
        ("stalls", "filtered 0", "sound thread missed"),
        ("beeps elsewhere", "beeps", "not in linear memory"),
    ],
)
def test_sound_that_a_console_would_spoil_gets_a_warning(faulty, correct, words):
    result = faultline(rom("3ds", "tones"), *faulty.split(), report=True)
    assert result.status == 0
    assert words in result.finding("console-limit")["message"]
    faultline(rom("3ds", "tones"), *correct.split()).assert_clean()


@pytest.mark.parametrize(
    ("word", "value", "name"),
    [(11, 2, "surround"), (21, 1, "auxiliary"), (23, 1, "delay"), (69, 1, "reverb")],
)
def test_an_effect_that_is_missing_gets_a_warning_by_name(word, value, name):
    result = faultline(rom("3ds", "tones"), "mixes", word, value, report=True)
    assert name in result.finding("unimplemented")["message"]
    faultline(rom("3ds", "tones"), "mixes", word, value - 1).assert_clean()


def test_a_recording_holds_only_the_samples_that_the_program_read(tmp_path):
    program, recording = rom("3ds", "tones"), tmp_path / "run"
    live = faultline("--record", recording, program, "noise", "reads").assert_clean()
    first, second = map(int, live.stdout.split())
    assert first != second and all(LEVEL / 2 < level < LEVEL for level in (first, second))
    assert recording.stat().st_size < program.stat().st_size + 300_000
    assert faultline("replay", recording).stdout == live.stdout
