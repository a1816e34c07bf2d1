"""What a console refuses, the New 3DS, the HOME menu, exceptions, and CIA and CXI files."""

import random

import pytest
from formats_3ds import make_cia, make_cxi
from harness import faultline, functions, rom


def refusals(*arguments, options=(), **more):
    return faultline(*options, rom("3ds", "refusals"), *arguments, **more)


def console(*arguments, options=(), **more):
    return faultline(*options, rom("3ds", "console"), *arguments, **more)


@pytest.mark.parametrize(
    ("kind", "limit", "held_at_start"),
    [
        ("threads", 32, 1),
        ("events", 32, 0),
        ("mutexes", 32, 0),
        ("semaphores", 8, 0),
        ("timers", 8, 0),
        ("arbiters", 2, 1),
        ("blocks", 16, 0),
        ("handles", 512, 5),
    ],
)
def test_objects_run_out_and_the_report_says_who_holds_them(kind, limit, held_at_start):
    result = refusals("makes", kind, report=True)
    assert (result.status, int(result.stdout)) == (0, limit - held_at_start)
    finding = result.finding("console-limit")
    assert f"only {limit} " in finding["message"]
    assert "makes" in functions(finding["backtrace"])
    assert any(
        note.startswith(f"{int(result.stdout)} ") and "makes" in note for note in finding["notes"]
    )
    assert refusals("makes", kind, "good").assert_clean().stdout == "600\n"


@pytest.mark.parametrize(
    ("model", "core", "share", "words"),
    [
        ("old", 1, 0, "APT_SetAppCpuTimeLimit"),
        ("old", 1, 90, "at most 89%"),
        ("old", 2, 30, "--model new"),
        ("new", 3, 30, "belongs to the system"),
    ],
)
def test_a_thread_is_refused_a_core_that_is_not_the_programs(model, core, share, words):
    result = refusals("uses_core", core, share, options=["--model", model])
    assert (result.status, result.stdout) == (0, "0\n")
    assert words in result.stderr


@pytest.mark.parametrize(("model", "core", "share"), [("old", 1, 30), ("new", 2, 0)])
def test_a_thread_gets_a_core_that_is_the_programs(model, core, share):
    assert (
        refusals("uses_core", core, share, options=["--model", model]).assert_clean().stdout
        == "2\n"
    )


@pytest.mark.parametrize(
    ("part", "status", "words"),
    [
        ("uses_priority", 0, "priority must be"),
        ("touches_vram", 139, "stores to VRAM"),
        ("asks_model", 0, "is not open"),
        ("leaves_worker busy", 123, "(work) is freed while it runs"),
        ("leaves_worker sleeping", 0, "crashes if it wakes"),
    ],
)
def test_a_rule_is_named_when_it_is_broken(part, status, words):
    result = refusals(*part.split(), report=True)
    assert result.status == status
    assert words in result.finding("console-limit")["message"]
    refusals(*part.split(), "good").assert_clean()


def test_a_program_is_not_blamed_for_a_service_that_is_not_emulated():
    findings = refusals("uses_camera", report=True).report["findings"]
    assert [finding["kind"] for finding in findings] == ["unimplemented"]


@pytest.mark.parametrize(
    ("model", "facts"),
    [("old", "new 0, model 0, 64 MiB, clock 1"), ("new", "new 1, model 2, 124 MiB, clock 3")],
)
def test_each_model_has_its_memory_and_clock(model, facts):
    result = console("describes", options=["--model", model])
    assert result.assert_clean().stdout == f"{facts}, linear 0x30000000\n"


@pytest.fixture
def play(tmp_path):
    def run(script, *arguments, options=(), **more):
        (tmp_path / "script").write_text(script)
        return console(*arguments, options=[*options, "--script", tmp_path / "script"], **more)

    return run


def test_only_a_new_3ds_has_the_c_stick_and_the_z_buttons(play):
    script = "wait 3\nhold ZL+ZR\ncstick 100 -7\npress A"
    result = play(script, "reads_stick", options=["--model", "new"])
    assert result.assert_clean().stdout == "100c000 100,-7\n"
    result = play(script, "reads_stick")
    assert result.status == 125
    assert "--model new" in result.stderr


def test_a_script_goes_home_shuts_the_lid_and_closes_the_program(play):
    result = play("home 30\nsleep\nclose", "lives")
    assert result.assert_clean().stdout == "back after 5 tenths\nasleep\nawake\nclosed\n"
    assert play("sleep\nclose", "lives", "wakeful").assert_clean().stdout == "closed\n"


@pytest.mark.parametrize(
    ("script", "quirk", "words"),
    [("home", "deaf", "HOME button"), ("sleep", "deaf", "lid"), ("close", "stubborn", "not exit")],
)
def test_a_program_that_ignores_the_system_freezes_the_console(script, quirk, words, play):
    result = play(script, "lives", quirk, report=True)
    assert result.status == 124
    assert words in result.finding("console-limit")["message"]


HANDLED = "type 1, write 1, address 48, r4 44\n"


@pytest.mark.parametrize("stack", [[], ["own"]])
def test_an_exception_handler_may_resume_the_program(stack):
    assert console("faults", "resumes", *stack).assert_clean().stdout == HANDLED * 2


@pytest.mark.parametrize("arguments", ["exits", "exits own", "waits own"])
def test_a_handler_that_only_shows_the_crash_does_not_hide_it(arguments):
    result = console("faults", *arguments.split(), report=True)
    assert (result.status, result.stdout) == (139, HANDLED)
    assert functions(result.finding("unmapped-write")["backtrace"])[0] == "store_wildly"


def test_a_backdoor_function_runs_but_cannot_reach_the_kernel():
    console("backdoor").assert_clean()
    result = console("backdoor", "kernel", report=True)
    assert result.status == 0
    assert "the kernel's memory" in result.finding("unimplemented")["message"]


@pytest.mark.parametrize(
    ("call", "status"), [("protect", 0), ("everything", 0), ("mirror", 0), ("none", 139)]
)
def test_generated_code_runs_once_its_page_may(call, status):
    assert console("generates_code", call).status == status


@pytest.mark.parametrize(
    "arguments", ["faults resumes own", "faults exits", "backdoor", "describes"]
)
def test_these_runs_replay(arguments, tmp_path):
    run = console(*arguments.split(), options=["--model", "new", "--record", tmp_path / "run"])
    replay = faultline("replay", tmp_path / "run")
    assert (replay.status, replay.stdout, replay.stderr) == (run.status, run.stdout, run.stderr)


@pytest.fixture
def title(tmp_path):
    def run(data, *arguments, options=(), **more):
        (tmp_path / "title").write_bytes(data)
        return faultline(*options, tmp_path / "title", *arguments, **more)

    return run


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("wrap", [bytes, make_cia])
def test_a_title_runs_and_has_its_romfs(wrap, compress, title, tmp_path):
    (tmp_path / "assets").mkdir()
    (tmp_path / "assets/level").write_text("1-1")
    image = faultline(
        "--romfs", tmp_path / "assets", rom("3ds", "files"), "dump_romfs"
    ).stdout_bytes
    (tmp_path / "title.elf").symlink_to(rom("3ds", "files"))
    result = title(wrap(make_cxi("files", romfs=image, compress=compress)), "dump_romfs")
    assert result.assert_clean().stdout_bytes == image


def test_a_titles_header_sets_its_rights(title, tmp_path):
    (tmp_path / "title.elf").symlink_to(rom("3ds", "refusals"))
    strict = make_cxi("refusals", services=["APT:U", "cfg:u"])
    assert title(strict, "opens", "cfg:i", "cfg:u").assert_clean().stdout == "01"
    result = title(strict, "opens", "soc:U")
    assert result.stdout == "0"
    assert "header does not list it" in result.stderr
    assert title(strict, "uses_core", 1, 30).stdout == "1\n"
    assert title(strict, "uses_core", 2, 30, options=["--model", "new"]).stdout == "0\n"
    assert title(make_cxi("refusals", writes_vram=True), "touches_vram").status == 0
    assert title(strict, "touches_vram").status == 139


def test_only_homebrew_reaches_the_hardware_unasked(title):
    result = refusals("touches_hardware", report=True)
    assert result.status == 0
    assert "registers at 0x1ec46000" in result.finding("unimplemented")["message"]
    refusals("touches_hardware", "good").assert_clean()
    for twin in [], ["good"]:
        assert title(make_cxi("refusals"), "touches_hardware", *twin).status == 139


def test_a_request_to_no_session_names_the_open_that_failed():
    assert "the last one, GetServiceHandle of qtm:u, failed" in refusals("ignores_failure").stderr
    assert "the last one" not in refusals("asks_model").stderr


def test_a_titles_header_sets_the_stack_that_it_starts_on(title):
    title(make_cxi("refusals", stack=0x1000), "opens").assert_clean()
    assert title(make_cxi("refusals", stack=0), "opens").status == 126


def test_an_encrypted_title_says_so(title):
    cxi = bytearray(make_cxi("hello"))
    cxi[0x18F] = 0
    cxi[0x200:] = random.Random(1).randbytes(len(cxi) - 0x200)
    for data in cxi, make_cia(cxi), make_cia(cxi[0x200:]):
        result = title(data)
        assert (result.status, result.stderr.count("\n")) == (126, 1)
        assert "encrypted" in result.stderr


def test_a_damaged_title_never_crashes_us(title):
    generator = random.Random(2)
    whole = make_cxi("hello", compress=True)
    places = [*range(0x180, 0x240), *range(0x400, 0x412), *range(0xA00, 0xA10), *range(-24, 0)]
    for _ in range(30):
        data = bytearray(whole)
        for place in generator.sample(places, 3):
            data[place] = generator.choice([0, 1, 0x7F, 0xFF])
        assert title(data, options=["--max-instructions", 10000]).signal is None
