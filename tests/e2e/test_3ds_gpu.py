"""The GPU: what it draws, when it draws it, and the mistakes that it names."""

import re

import pytest
from harness import ROOT, faultline, functions, rom
from PIL import Image

STAGES = [
    (program, stage)
    for program in ("gpu_geometry", "gpu_shaders", "gpu_textures", "gpu_fragments")
    for stage in re.findall(r"DEFINE_PART\((\w+)\)", (ROOT / f"roms/3ds/{program}.c").read_text())
]
STAGE_WARNINGS = {
    "shader_floats": "NaN",
    "procedural_mipmaps": "choice of a procedural texture's mipmap",
    "large_tiles": "tiles of 32 by 32",
}


@pytest.mark.parametrize("engine", [[], ["--engine", "portable"]], ids=["widest", "portable"])
@pytest.mark.parametrize(("program", "stage"), STAGES)
def test_each_stage_draws_what_the_documents_say(program, stage, engine):
    result = faultline(*engine, rom("3ds", program), stage, report=True)
    assert result.status == 0, result.stderr
    messages = [finding["message"] for finding in result.report["findings"]]
    assert bool(messages) == (stage in STAGE_WARNINGS)
    assert all(STAGE_WARNINGS[stage] in message for message in messages)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_random_work_gives_the_same_bytes_however_and_whenever_it_is_done(seed):
    program = rom("3ds", "gpu_random"), seed, 400
    lazy = faultline(*program).stdout
    assert re.fullmatch("[0-9a-f]{8}\n", lazy)
    assert faultline(*program, "eager").stdout == lazy
    assert faultline("--engine", "portable", *program).stdout == lazy


def test_the_game_draws_the_picture_in_the_readme(tmp_path):
    script = tmp_path / "script"
    script.write_text(f"at 130\nexpect-screen {ROOT / 'docs/game.png'}\nquit\n")
    faultline("--check", "cache", "--script", script, rom("3ds", "game")).assert_clean()


def test_heavy_frames_are_the_same_on_several_cores(tmp_path):
    """The second picture is drawn knowing how much work the first was."""
    script, first, second = (tmp_path / name for name in ("script", "first.png", "second.png"))
    script.write_text(f"at 20\nscreenshot {first}\nat 22\nscreenshot {second}\nquit\n")
    faultline("--script", script, rom("3ds", "game"), 1500).assert_clean()
    faultline("--frames", 22, "--screenshot", first, rom("3ds", "game"), 1500).assert_clean()
    assert Image.open(first).tobytes() == Image.open(second).tobytes()


def test_a_recording_holds_no_pictures_and_does_not_depend_on_looking(tmp_path):
    script = tmp_path / "script"
    script.write_text(f"wait 50\nscreenshot {tmp_path / 'shot.png'}\n" * 3)
    reports = []
    for looking in [], ["--script", script]:
        options = "--frames", 600, "--record", tmp_path / "run", *looking
        reports.append(faultline(*options, rom("3ds", "game"), report=True).assert_clean().report)
        assert (tmp_path / "run").stat().st_size < rom("3ds", "game").stat().st_size + 1_000_000
        assert faultline("replay", tmp_path / "run", report=True).report == reports[-1]
    assert reports[0] == reports[1]


def test_a_replay_has_the_pixels_that_the_program_read(tmp_path):
    program = "--allow", "gpu-misuse", rom("3ds", "gpu_random"), 4, 100
    live = faultline("--record", tmp_path / "run", *program)
    again = faultline("replay", tmp_path / "run")
    assert (again.status, again.stdout) == (live.status, live.stdout)


def test_the_trace_lists_commands_and_draws():
    trace = faultline("--trace", "gpu", "--frames", 2, rom("3ds", "game")).stderr
    assert "GX_MemoryFill(0x1f000000, 0xe04890ff, 0x1f05dc00" in trace
    assert re.search(
        r"draw triangles, 6 indices, to 0x1f000000 240x400, texture0 \w+ 64x64 RGBA8, fog", trace
    )


WARNING, ERROR = ("gpu-misuse", "warning", 0), ("gpu-misuse", "error", 123)
ABORT, STALE = ("abort", "error", 134), ("stale-cache", "error", 123)
MISTAKES = {
    "fill_heap": (WARNING, "cannot reach the buffer of GX_MemoryFill"),
    "copy_heap": (WARNING, "cannot reach the source of GX_TextureCopy"),
    "framebuffer_heap": (WARNING, "where the display cannot read it"),
    "list_heap": (ERROR, "cannot reach the list"),
    "texture_heap": (WARNING, "cannot reach the texture of unit 0"),
    "target_heap": (WARNING, "cannot reach the colour buffer"),
    "vertices_heap": (WARNING, "BufInfo_Add does nothing"),
    "indices_heap": (WARNING, "C3D_DrawElements does nothing"),
    "no_buffer": (WARNING, "no vertex buffer holds a draw's attribute 0"),
    "past_vram": (WARNING, "runs past the end of the VRAM"),
    "unaligned": (WARNING, "not aligned to 8 bytes"),
    "conversion": (ERROR, "pixels of 16 bits to 24 bits"),
    "changed_vertices": (WARNING, "changed the vertex buffer"),
    "changed_texture": (WARNING, "changed the texture"),
    "freed_texture": (WARNING, "freed the texture"),
    "stale_texture": (WARNING, "texture cache was not cleared"),
    "outside_frame": (WARNING, "outside a frame"),
    "full_buffer": (ABORT, "command buffer is full"),
    "full_queue": (ABORT, "GX queue is full"),
    "no_finalize": (ERROR, "without a FINALIZE"),
    "odd_size": (ERROR, "no multiple of 16"),
    "endless_list": (ERROR, "has not ended after"),
    "stride": (ERROR, "stride of 72 bytes, but its attributes take 60"),
    "output_twice": (ERROR, "writes twice to o1.y"),
    "output_never": (ERROR, "never writes o1.y"),
    "two_movas": (ERROR, "two `mova` in a row"),
    "stray_break": (ERROR, "breaks outside any loop"),
    "endless_shader": (ERROR, "has not ended after"),
    "late_vertex": (ERROR, "breaks outside any loop"),
    "nan_uniform": (WARNING, "uniform c7 is set to a NaN"),
    "nan_vertex": (WARNING, "NaN in attribute 0"),
    "gas": (("unimplemented", "warning", 0), "gas rendering"),
    "unflushed_framebuffer": (STALE, "unflushed bytes: 32 of 288000"),
    "unflushed_texture": (STALE, "the GPU reads the texture"),
    "unflushed_vertices": (STALE, "the GPU reads the vertices"),
    "unflushed_list": (STALE, "the GPU reads the command list"),
    "unflushed_copy": (STALE, "a GX command reads its source"),
}


@pytest.mark.parametrize("part", MISTAKES)
def test_a_mistake_is_named_with_its_calls_and_its_twin_is_clean(part):
    (kind, severity, status), words = MISTAKES[part]
    options = ["--check", "cache"] if kind == "stale-cache" else []
    result = faultline(*options, rom("3ds", "gpu_mistakes"), part, report=True)
    (finding,) = result.report["findings"]
    assert (finding["kind"], finding["severity"], result.status) == (kind, severity, status)
    assert words in finding["message"]
    assert "main" in functions(finding["backtrace"])
    faultline(*options, rom("3ds", "gpu_mistakes"), part, "fixed").assert_clean()
    if options:
        assert "the first was written in" in result.stderr
        faultline(rom("3ds", "gpu_mistakes"), part).assert_clean()


def test_freeing_buffers_on_the_way_out_is_no_mistake():
    faultline(rom("3ds", "gpu_mistakes"), "freed_at_exit").assert_clean()


@pytest.mark.parametrize(("part", "device"), [(["beeps"], "the DSP"), (["ima", "77"], "CSND")])
def test_sound_that_was_never_flushed_is_stale(part, device):
    result = faultline("--check", "cache", rom("3ds", "tones"), *part, report=True)
    assert result.report["findings"][0]["message"].startswith(f"{device} reads the sound buffer")
