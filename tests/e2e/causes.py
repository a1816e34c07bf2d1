"""Runs a program that crashes, and reads the steps that its report gives as the cause."""

import re

from harness import ROOT, faultline, rom

SOURCE = ROOT / "roms/crashes/causes.c"


def line_of(mark):
    """The place of the line that ends with this comment."""
    lines = SOURCE.read_text().splitlines()
    (number,) = [i + 1 for i, line in enumerate(lines) if line.endswith(f"/* {mark} */")]
    return f"causes.c:{number}"


def mark_in(source, mark):
    """A pattern for the place of a snippet's line that has this comment."""
    (number,) = [i for i, line in enumerate(source.splitlines(), 1) if f"/* {mark} */" in line]
    return rf"snippet\.c:{number}\b"


def crash(port, bug, *options, variant="", **keywords):
    """The finding that ended the run, with its steps joined as `steps`."""
    result = faultline(*options, rom(port, "causes" + variant), bug, report=True, **keywords)
    finding = result.report["findings"][-1]
    return finding | {"steps": "\n".join(step["text"] for step in finding.get("origin", []))}


def steps_of(program, *arguments, kind=None):
    # glibc leaves a random word in a freed block, which now and then is a valid address.
    result = faultline("--seed=1", program, *arguments, report=True)
    finding = result.finding(kind) if kind else result.report["findings"][-1]
    return finding["message"] + "".join("\n" + step["text"] for step in finding["origin"])


def assert_mistakes_are_named(compile_snippet, source, patterns, port, level, *options):
    """The source has WRONG(mistake, correction), and its argument chooses one of `patterns`."""

    def build(choice):
        macro = f"-DWRONG(wrong,right)={choice}"
        return compile_snippet(port, source, level, macro, "-fno-builtin", "-fno-stack-protector")

    program = build("wrong")
    for bug, pattern in patterns.items():
        steps = steps_of(*options, program, bug)
        assert re.search(pattern, steps) and "_start" not in steps, steps
    program = build("right")
    for bug in patterns:
        faultline(*options, program, bug).assert_clean()
