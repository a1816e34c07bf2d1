"""What instructions compute, against qemu-user."""

import pytest
from harness import faultline, qemu, rom

ROUNDS = "15000"


@pytest.mark.parametrize("engine", ["native", "portable"])
@pytest.mark.parametrize(
    ("port", "name", "cpu"),
    [
        ("arm64", "random_instructions", "cortex-a76"),
        ("armhf", "random_instructions", "cortex-a15"),
        ("armhf", "random_instructions-thumb", "cortex-a15"),
    ],
)
def test_random_instructions_give_what_qemu_gives(port, name, cpu, engine):
    command = (rom(port, name), ROUNDS, "1")
    ours = faultline("--cpu", cpu, "--engine", engine, *command)
    ours.assert_clean()
    theirs = qemu(port, "-cpu", cpu, *command).stdout.splitlines()
    lines = ours.stdout.splitlines()
    assert len(lines) == len(theirs) == int(ROUNDS)
    assert sum("undefined" not in line for line in lines) > int(ROUNDS) // 4
    assert [pair for pair in zip(lines, theirs, strict=True) if pair[0] != pair[1]] == []
