"""faultline diff, on programs, object files and archives."""

import pytest
from harness import ROOT, TRIPLETS, execute, faultline, rom

SOURCE = ROOT / "roms/tools/variable_order.c"


def diff(old, new):
    result = faultline("diff", old, new, report=True)
    result.changes = {row["name"]: row for row in result.report["functions"]}
    return result


def assert_only_variables_moved(result):
    assert result.status == 123
    assert (result.report["code_identical"], result.report["debug_identical"]) == (True, False)
    assert list(result.changes) == ["tally"]
    tally = result.changes["tally"]
    assert "variable-order" in tally["changed"]
    assert {variable["name"] for variable in tally["variables"]} == {"sum", "odd"}
    assert "code identical" in result.stdout


def test_two_builds_of_one_source_are_the_same(port):
    result = diff(rom(port, "variable_order"), rom(port, "variable_order-again")).assert_clean()
    assert result.report["code_identical"]
    assert result.report["debug_identical"]
    assert not result.changes


def test_reordered_variables_are_named(port):
    old, new = rom(port, "variable_order"), rom(port, "variable_order-swapped")
    assert_only_variables_moved(diff(old, new))


def test_the_frame_that_grew_comes_first(port):
    result = diff(rom(port, "variable_order"), rom(port, "variable_order-grown"))
    assert (result.status, result.report["code_identical"]) == (123, False)
    first, *others = result.report["functions"]
    assert first["name"] == "show"
    assert first["new_frame_bytes"] - first["old_frame_bytes"] == 4800
    # Hundreds of functions move. Few may be taken for changed.
    assert sum("code" in row["changed"] for row in others) < 15


def compiled(compiler, output, *flags, source=SOURCE):
    execute(compiler, "-O2", "-g", "-c", *flags, source, "-o", output).assert_clean()
    return output


@pytest.mark.parametrize("compiler", ["cc", *(f"{triplet}-gcc" for triplet in TRIPLETS.values())])
@pytest.mark.parametrize("flag", ["-ffunction-sections", "-gz"])
def test_objects_and_archives_of_any_architecture(compiler, flag, tmp_path):
    old = compiled(compiler, tmp_path / "old.o", flag)
    new = compiled(compiler, tmp_path / "new.o", flag, "-DSWAPPED")
    assert_only_variables_moved(diff(old, new))

    (tmp_path / "notes").write_text("a member that is no object")
    for member in (old, new):
        execute("ar", "rc", member.with_suffix(".a"), tmp_path / "notes", member).assert_clean()
    assert_only_variables_moved(diff(old.with_suffix(".a"), new.with_suffix(".a")))

    cut = tmp_path / "cut.a"
    cut.write_bytes(old.with_suffix(".a").read_bytes()[:-900])
    result = faultline("diff", cut, new)
    assert (result.status, "truncated" in result.stderr) == (126, True)


def test_changed_location_lists_are_named(port, tmp_path):
    compiler = f"{TRIPLETS[port]}-gcc"
    old = compiled(compiler, tmp_path / "old.o")
    new = compiled(compiler, tmp_path / "new.o", "-fno-var-tracking")
    result = diff(old, new)
    assert result.report["code_identical"]
    assert {"name": "value", "changed": "locations"} in result.changes["show"]["variables"]


def test_another_callee_or_constant_is_a_difference(port, tmp_path):
    source = tmp_path / "call.c"
    source.write_text("int table[] = {N}; void CALLEE(void); void f(void) { CALLEE(); }")
    compiler = f"{TRIPLETS[port]}-gcc"
    base, callee, data = (
        compiled(compiler, tmp_path / f"{name}{n}.o", f"-DCALLEE={name}", f"-DN={n}", source=source)
        for name, n in (("a", 1), ("b", 1), ("a", 2))
    )
    assert "code" in diff(base, callee).changes["f"]["changed"]
    result = diff(base, data)
    assert (result.report["code_identical"], result.report["data_identical"]) == (True, False)
    assert result.status == 123
