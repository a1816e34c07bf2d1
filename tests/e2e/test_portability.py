"""--check cache, abi and arithmetic, each on faulty programs and their correct twins."""

import pytest
from harness import PORTS, faultline, functions, on_ports, rom

ALL_PORTS = (*PORTS, "3ds")
ENGINES = [[], ["--engine", "portable"]]


def check(name, port, program, *arguments, options=()):
    return faultline("--check", name, *options, rom(port, program), *arguments, report=True)


def findings(result):
    return [(each["kind"], each["message"]) for each in result.report["findings"]]


STALE = ["fresh", "patched", "short_flush", "protected_twice", "two_views", "other_thread"]


@pytest.mark.parametrize("way", STALE)
def test_unflushed_code_is_blamed_on_its_writer(port, way):
    result = check("cache", port, "generated_code", way)
    finding = result.finding("stale-cache")
    assert result.status == 123
    assert finding["message"].startswith("code that emit (generated_code.c:")
    assert "emit" in functions(finding["origin"][0]["backtrace"])
    assert "run" in functions(finding["backtrace"])


def test_code_that_only_the_kernel_has_flushed_is_a_warning(port):
    result = check("cache", port, "generated_code", "protected_once")
    assert (result.status, result.finding("stale-cache")["severity"]) == (0, "warning")


@pytest.mark.parametrize("engine", ENGINES)
def test_flushed_and_unchanged_code_is_clean(port, engine):
    ways = [*STALE, "protected_once", "unchanged"]
    check("cache", port, "generated_code-fixed", *ways, options=engine).assert_clean()
    check("cache", port, "generated_code", "unchanged", options=engine).assert_clean()


@pytest.mark.parametrize("mapping", ["protect", "everything", "mirror"])
def test_a_3ds_needs_both_caches_flushed(mapping):
    for flushes in ["di", "w", "k"]:
        check("cache", "3ds", "recompiler", mapping, flushes).assert_clean()
    for flushes, omission in [("-", "caches"), ("i", "data cache"), ("d", "invalidated")]:
        finding = check("cache", "3ds", "recompiler", mapping, flushes).finding("stale-cache")
        assert finding["message"].startswith("code that emit (recompiler.c:")
        assert finding["message"].endswith(omission)


@on_ports(*ALL_PORTS)
@pytest.mark.parametrize("way", ["sets_integer", "calls_twice"])
def test_only_the_function_that_changed_a_register_is_blamed(port, way):
    result = check("abi", port, "calling_convention", way)
    register = "x27" if port == "arm64" else "r9"
    message = f"sets_integer returned with the callee-saved register {register} changed"
    assert (result.status, findings(result)) == (123, [("clobbered-register", message)])
    backtrace = functions(result.finding("clobbered-register")["backtrace"])
    assert backtrace[:2] == ["sets_integer", "main" if way == "sets_integer" else way]


@on_ports("armhf", "arm64", "3ds")
def test_a_changed_floating_point_register_is_found(port):
    finding = check("abi", port, "calling_convention", "sets_float").finding("clobbered-register")
    assert finding["message"] == "sets_float returned with the callee-saved register d15 changed"


@on_ports(*ALL_PORTS)
def test_only_the_call_that_misaligns_sp_is_blamed(port):
    result = check("abi", port, "calling_convention", "misaligns")
    message = result.finding("sp-alignment")["message"]
    assert message.startswith("misaligns calls " + ("leaf" if port == "arm64" else "greets"))
    assert message.endswith("multiple of " + ("16" if port == "arm64" else "8"))


@on_ports(*ALL_PORTS)
def test_functions_that_keep_the_standard_are_clean(port):
    ways = ["sets_integer", "sets_float", "sets_upper_half", "misaligns", "has_helper", "jumps"]
    check("abi", port, "calling_convention-fixed", *ways).assert_clean()


U32, S32, U64 = "an unsigned 32-bit", "a signed 32-bit", "an unsigned 64-bit"
CONVERSIONS = [
    ("to_u32", "-64", f"-64 to {U32} integer, which gives 0 on ARM and 4294967232 on x86-64"),
    ("to_u32", "4294967297", "which gives 4294967295 on ARM and 1 on x86-64"),
    ("to_s32", "3e9", f"to {S32} integer, which gives 2147483647 on ARM and -2147483648 on"),
    ("to_s32", "nan", f"NaN to {S32} integer, which gives 0 on ARM and -2147483648 on"),
    ("to_u64", "-1", f"-1 to {U64} integer, which gives 0 on ARM and 18446744073709551615 on"),
    ("to_s64", "1e30", "1e+30 to a signed 64-bit integer"),
    ("single_to_u32", "-1.5", "which gives 0 on ARM and 4294967295 on"),
    ("scaled_to_u32", "-0.25", "-64 to an unsigned"),
    ("floor_to_u32", "-0.25", "which gives 0 on ARM and 4294967295 on"),
    ("vectorised", "-2", "-2 to an unsigned"),
]
BUILDS = [(port, "arithmetic") for port in ALL_PORTS]
BUILDS += [("armhf", "arithmetic-clang"), ("arm64", "arithmetic-clang")]


@pytest.mark.parametrize(("target", "program"), BUILDS)
def test_conversions_that_differ_are_found(target, program):
    # A second finding at one instruction would only be counted.
    for rows in CONVERSIONS[::2], CONVERSIONS[1::2]:
        arguments = [word for row in rows for word in row[:2]]
        result = check("arithmetic", target, program, *arguments)
        assert (result.status, len(findings(result))) == (123, len(rows)), result.stderr
        for (kind, message), (function, _, text) in zip(findings(result), rows, strict=True):
            assert kind == "arithmetic" and text in message
            assert message.startswith(f"{function} converts ")


@pytest.mark.parametrize(("target", "program"), BUILDS)
@pytest.mark.parametrize("engine", ENGINES)
def test_arithmetic_that_agrees_is_clean(target, program, engine):
    arguments = "to_u32 -0.9 to_u32 4294967295.5 to_u32 nan to_s32 -3e9 to_s32 2147483647.5"
    arguments += " to_u64 1e19 to_s64 -1e18 floor_to_u32 0.5 divide 3 remainder_of_wide 7"
    for function in "clamped", "through_signed", "clamped_vector":
        arguments += f" {function} -5 {function} 1e20 {function} 9"
    check("arithmetic", target, program, *arguments.split(), options=engine).assert_clean()


@on_ports(*ALL_PORTS)
def test_divisions_that_x86_refuses_are_found(port):
    finding = check("arithmetic", port, "arithmetic", "divide", "-1").finding("arithmetic")
    assert finding["message"].startswith("divide divides -2147483648 by -1, which gives -21")
    # Linux's libgcc raises SIGFPE itself.
    for function, is_silent in [
        ("divide", port != "armel"),
        ("remainder_of_wide", port in ("arm64", "3ds")),
    ]:
        result = check("arithmetic", port, "arithmetic", function, "0")
        assert result.status == (123 if is_silent else 136)
        assert any(" by zero" in message for _, message in findings(result)) or not is_silent


FAULTY = [
    ("generated_code", ["patched"], "stale-cache"),
    ("calling_convention", ["sets_float"], "clobbered-register"),
    ("arithmetic", ["to_u32", "-64"], "arithmetic"),
]


@on_ports("armhf", "arm64")
@pytest.mark.parametrize(("program", "arguments", "kind"), FAULTY)
def test_all_finds_the_same_on_each_engine_and_on_a_replay(
    port, program, arguments, kind, tmp_path
):
    expected = findings(check("all", port, program, *arguments))
    assert [each for each, _ in expected] == [kind]
    assert findings(check("all", port, program, *arguments, options=ENGINES[1])) == expected
    faultline("--record", tmp_path / "run", rom(port, program), *arguments).assert_clean()
    checks = "cache,abi,arithmetic"
    replayed = faultline("replay", "--check", checks, tmp_path / "run", report=True)
    assert findings(replayed) == expected


@on_ports("armhf", "arm64")
def test_a_replay_sees_the_flushes(port, tmp_path):
    faultline("--record", tmp_path / "run", rom(port, "generated_code-fixed"), *STALE)
    faultline("replay", "--check", "cache", tmp_path / "run").assert_clean()
