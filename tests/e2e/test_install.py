"""What `cmake --install` and CPack deliver, and the GitHub Action's shell steps."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import BUILD, FAULTLINE, ROOT, SANITIZED, execute, faultline, rom


def succeed(*command, **options):
    result = execute(*command, timeout=300, **options)
    assert result.status == 0, result.stdout + result.stderr
    return result.stdout


def explain_a_crash(program, **options):
    result = execute(program, rom("3ds", "null_write"), cwd="/", **options)
    assert result.status == 139
    assert re.search(r"null_write\.c:\d+ +0x\w+ +str", result.stderr)
    return result.stderr


def check_registrations(prefix, installed_at):
    """They name the static build, and lie where nothing registers them unasked."""
    if SANITIZED:
        return
    explain_a_crash(prefix / "bin/faultline-static")
    assert (prefix / "bin/faultline-binfmt-P").samefile(prefix / "bin/faultline-static")
    assert list(prefix.rglob("binfmt*")) == [prefix / "share/faultline/binfmt.d"]
    for port in ("arm", "aarch64"):
        line = (prefix / f"share/faultline/binfmt.d/faultline-{port}.conf").read_text()
        assert line.endswith(f":{installed_at}/bin/faultline-binfmt-P:FPOC\n")


def pack(generator, folder):
    succeed("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", folder)
    return next(folder.glob("faultline*"))


def test_an_installed_copy_explains_a_crash_and_has_a_whole_man_page(tmp_path):
    succeed("cmake", "--install", BUILD, "--prefix", tmp_path)
    explain_a_crash(tmp_path / "bin/faultline")
    check_registrations(tmp_path, tmp_path)
    assert "PATH)" not in succeed("readelf", "--dynamic", tmp_path / "bin/faultline", FAULTLINE)
    page = tmp_path / "share/man/man1/faultline.1"
    text = execute("man", "--warnings", "--local-file", page).assert_clean().stdout
    for option in set(re.findall(r"--[a-z-]+", faultline("--help").stdout)):
        assert option in text


def test_the_tarball_loads_its_own_disassembler(tmp_path):
    shutil.unpack_archive(pack("TGZ", tmp_path), tmp_path / "unpacked")
    (prefix,) = (tmp_path / "unpacked").iterdir()
    check_registrations(prefix, "/usr/local")
    (tmp_path / "link").symlink_to(prefix / "bin/faultline")
    log = explain_a_crash(tmp_path / "link", env={"LD_DEBUG": "libs"})
    assert re.search(rf"calling init: {re.escape(str(prefix))}/\S*libcapstone", log)


def test_a_crash_is_explained_even_without_the_disassembler(tmp_path):
    program = tmp_path / "faultline"
    program.write_bytes(FAULTLINE.read_bytes().replace(b"libcapstone.so", b"libcapstone.no"))
    program.chmod(0o755)
    result = execute(program, rom("3ds", "null_write"))
    assert result.status == 139
    assert "error[unmapped-write]" in result.stderr and "is missing" in result.stderr


def test_the_deb_asks_for_every_library_that_the_program_names(tmp_path):
    deb = pack("DEB", tmp_path)
    succeed("dpkg-deb", "--extract", deb, tmp_path / "root")
    program = tmp_path / "root/usr/bin/faultline"
    explain_a_crash(program)
    check_registrations(tmp_path / "root/usr", "/usr")
    assert (tmp_path / "root/usr/share/man/man1/faultline.1.gz").exists()
    maintainer = succeed("dpkg-deb", "--field", deb, "Maintainer")
    assert re.fullmatch(r"[^<>]+ <[^@ ]+@[^@ ]+>\n", maintainer)
    wanted = re.split(r"[\s,]+", succeed("dpkg-deb", "--field", deb, "Depends", "Recommends"))
    libraries = re.findall(rb"\0(lib[\w.-]+\.so\.\d+)(?=\0)", program.read_bytes())
    assert len(libraries) >= 3
    for library in libraries:
        owners = succeed("dpkg-query", "--search", f"/*/{library.decode()}")
        assert set(re.findall(r"^[^:]+", owners, re.M)) & set(wanted), library


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("--stack-s", "--stack-size"),
        ("repl", "replay"),
        ("-s 32K --cpu pi-z", "pi-zero"),
        ("--trace=stack,unm", "stack,unmapped"),
        ("--allow abort:main --deny unimpl", "unimplemented"),
        ("--report dump --os ", "linux 3ds semihosting"),
        ("--report ", ""),
        ("diff --stack-s", ""),
        ("./program --stack-s", ""),
    ],
)
def test_bash_completion(line, offered, tmp_path):
    script = (
        'source "$0"; COMP_LINE=$1 COMP_POINT=${#1}; _faultline; printf "%s\\n" "${COMPREPLY[*]}"'
    )
    completion = BUILD / "packaging/completion.bash"
    result = execute("bash", "-c", script, completion, f"faultline {line}", cwd=tmp_path)
    assert result.assert_clean().stdout == f"{offered}\n"


def run_action(folder, program, arguments="", options=""):
    temporary = folder / "100%n of it"
    temporary.mkdir()
    env = {
        "PATH": f"{BUILD}:{os.environ['PATH']}",
        "RUNNER_TEMP": temporary,
        "GITHUB_OUTPUT": folder / "output",
        "GITHUB_STEP_SUMMARY": folder / "summary",
        "INPUT_PROGRAM": program,
        "INPUT_ARGUMENTS": arguments,
        "INPUT_OPTIONS": options,
    }
    result = execute(ROOT / "packaging/action", "run", env=env, cwd=folder)
    outputs = dict(line.split("=", 1) for line in (folder / "output").read_text().splitlines())
    report = json.loads(Path(outputs["folder"], "report.json").read_text())
    assert result.status == int(outputs["status"]) == report["status"]
    return result


def test_the_action_keeps_the_report_of_a_crash(tmp_path):
    program = tmp_path / "-a program"
    program.write_bytes(rom("armel", "null_write").read_bytes().replace(b"award\0", b"<pre>\0"))
    assert run_action(tmp_path, program.name).status == 139
    summary = (tmp_path / "summary").read_text()
    assert "error[unmapped-write]" in summary
    assert "&lt;pre&gt;" in summary and summary.count("<pre>") == 1


def test_the_action_passes_text_on_as_text(tmp_path):
    words = ["$(touch made); '*' \"", "", "::error::from the guest"]
    options = "-E 'GREETING=`touch made` $HOME'\n--seed 1\n"
    result = run_action(tmp_path, rom("arm64", "hello"), "\r\n".join(words) + "\n", options)
    first, greeting, _, *arguments, _, last = result.stdout.splitlines()
    assert (greeting, arguments) == ("`touch made` $HOME", words)
    assert last == first.removeprefix("::stop-commands") + "::"
    assert not (tmp_path / "made").exists()
    assert not re.search(r"run: .*\$\{\{", (ROOT / "action.yml").read_text())
