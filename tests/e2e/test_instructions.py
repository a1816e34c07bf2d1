"""What instructions compute, against qemu-user or the architecture, on both engines."""

import functools
import re

import pytest
from harness import FAULTLINE, ROOT, execute, faultline, needs_plain_build, qemu, rom

ROUNDS = 20000
ENGINES = pytest.mark.parametrize("engine", ["native", "portable"])
ROMS = {
    "a64": ("arm64", "random_instructions"),
    "arm": ("armhf", "random_instructions"),
    "thumb": ("armhf", "random_instructions-thumb"),
}

# Masks and bits of what cannot be compared with every qemu-user from 7.2 on.
NOT_COMPARED = {
    "a64": [
        (0x7F600000, 0x1B400000),  # smulh and umulh, unpredictable unless Ra is 31
        (0xFFFFFC00, 0x1E7E0000),  # fjcvtzs, which QEMU mended in 9.0
        (0xFF009400, 0x2F001000),  # fcmla by element in 8 bytes, likewise
        (0x8F7ECC00, 0x0E70C800),  # no instructions, though QEMU 7.2 runs them
        (0xBFF80C00, 0x2F000C00),
        (0xFFF0FC00, 0x5F10FC00),  # scalar fcvtzs to 16 bits, wrong in QEMU 7.2
        (0xFFE0FC00, 0x9AC03000),  # pacga, whose hash each core chooses
    ],
    "arm": [
        (0xFF000F50, 0xFE000800),  # vcmla by element in 8 bytes, which QEMU mended in 9.0
        (0x0FBF0F50, 0x0EB30940),  # bfloat16, which we lack
        (0x0F200F00, 0x0D000900),  # vldr.16, which QEMU 7.2 runs on any core
        (0x0FBF0FD0, 0x0EB90BC0),  # vjcvt, likewise
    ],
}
NOT_COMPARED["thumb"] = NOT_COMPARED["arm"]


@functools.cache
def by_qemu(isa, cpu, *arguments):
    port, name = ROMS[isa]
    return qemu(port, "-cpu", cpu, rom(port, name), *arguments).stdout.splitlines()


def differences(isa, cpu, engine, rounds, *family):
    # QEMU's `max` has more features than ours.
    refuses_more = cpu == "max" and not family
    arguments = (str(rounds), "1", *family)
    ours = faultline("--cpu", cpu, "--engine", engine, rom(*ROMS[isa]), *arguments).assert_clean()
    lines, theirs = ours.stdout.splitlines(), by_qemu(isa, cpu, *arguments)
    assert len(lines) == len(theirs) == rounds
    assert sum("undefined" not in line for line in lines) > rounds // 4
    return [
        (line, other)
        for line, other in zip(lines, theirs, strict=True)
        if line != other
        and not any(int(line[:8], 16) & mask == bits for mask, bits in NOT_COMPARED[isa])
        and not ("undefined" in line and refuses_more)
    ]


@ENGINES
@pytest.mark.parametrize(
    ("isa", "cpu"),
    [
        ("a64", "cortex-a76"),
        ("a64", "max"),
        ("arm", "cortex-a15"),
        ("arm", "max"),
        ("thumb", "cortex-a15"),
        ("thumb", "max"),
    ],
)
def test_random_instructions_give_what_qemu_gives(isa, cpu, engine):
    assert differences(isa, cpu, engine, ROUNDS) == []


@ENGINES
@pytest.mark.parametrize(
    ("isa", "mask", "bits"),
    [
        ("arm", "fff888d8", "e7000010"),  # smlad
        ("thumb", "fff888e8", "fb200000"),
        ("arm", "ff000f10", "ee000900"),  # half precision
        ("arm", "fe911c01", "f2100c00"),
    ],
)
def test_one_family_gives_what_qemu_gives(isa, mask, bits, engine):
    assert differences(isa, "max", engine, 3000, mask, bits) == []


EDGES = {
    "arm64": r"""
        signed char byte = 5; unsigned old; unsigned long flags, status;
        asm volatile("ldsmaxb %w2, %w0, %1" : "=r"(old), "+Q"(byte) : "r"(-3));
        printf("%d ", byte);
        asm volatile("ldsminb %w2, %w0, %1" : "=r"(old), "+Q"(byte) : "r"(0x1fd));
        asm volatile("ldsmaxb %w2, %w0, %1" : "=r"(old), "+Q"(byte) : "r"(2));
        printf("%d %x ", byte, old);
        asm volatile("msr fpcr, %2; fjcvtzs w0, %d1; mrs %0, nzcv; msr fpcr, xzr"
                     : "=r"(flags) : "w"(5e-324), "r"(1UL << 24) : "x0", "cc");
        asm volatile("movi v0.2d, #0; mvni v1.8h, #0x83, lsl 8; mov v1.d[0], xzr; msr fpsr, xzr;"
                     "fcmla v0.4h, v1.4h, v1.h[0], #0; mrs %0, fpsr" : "=r"(status) :: "v0", "v1");
        asm volatile("fmov h0, #-1.0; fcvtzs h0, h0, #8; fmov %w0, s0" : "=r"(old) :: "v0");
        printf("%lx %lx %x", flags, status, old);""",
    "armhf": r"""
        unsigned sum, flags, next;
        asm volatile("msr APSR_nzcvq, %4; smlad %0, %2, %2, %3; mrs %1, apsr"
                     : "=&r"(sum), "=r"(flags) : "r"(0x80008000), "r"(-1), "r"(0) : "cc");
        asm volatile("vmov.f32 q0, #1.0; vmov.f32 q1, #1.0; vcmla.f32 d0, d2, d2[0], #0;"
                     "vmov %0, s2" : "=r"(next) :: "q0", "q1");
        printf("%x %x %x", sum, flags >> 27 & 1, next);""",
}


@pytest.mark.parametrize(
    ("port", "flags", "expected"),
    [
        ("arm64", ["-march=armv8.3-a+fp16"], "5 2 fd 0 0 ff00"),
        ("armhf", ["-march=armv8.3-a+simd", "-mfpu=auto"], "7fffffff 0 3f800000"),
    ],
)
def test_what_unicorn_gets_wrong(compile_snippet, port, flags, expected):
    source = f"#include <stdio.h>\nint main(void) {{ {EDGES[port]} }}"
    program = compile_snippet(port, source, *flags)
    for engine in ("native", "portable"):
        result = faultline("--cpu", "max", "--engine", engine, program).assert_clean()
        assert result.stdout == expected


def test_every_feature_in_hwcap_runs_on_every_core():
    cores = re.findall(r"^\s*(\S+) .*(ARMv\d)", faultline("--cpu", "help").stdout, re.MULTILINE)
    assert len(cores) >= 20
    for cpu, architecture in cores:
        for port in ("armel", "arm64") if architecture == "ARMv8" else ("armel",):
            names = faultline("--cpu", cpu, rom(port, "hwcaps")).assert_clean().stdout.split()
            assert ("bti" in names) == (port == "arm64" and "max" in cpu)
            assert ("paca" in names) == (port == "arm64" and cpu == "max")


@needs_plain_build
def test_the_native_engine_never_falls_back_in_silence():
    hello = rom("arm64", "hello")
    capped = ("sh", "-c", 'ulimit -v 2000000; exec "$@"', "sh", FAULTLINE)
    execute(*capped, hello).assert_clean()
    refused = execute(*capped, "--engine", "native", hello)
    assert refused.status == 125 and "ulimit -v" in refused.stderr


def test_a_recording_keeps_the_results_of_its_own_release():
    assert faultline("--cpu", "max", rom("arm64", "signed_maximum")).status == 6
    replayed = faultline("replay", ROOT / "tests/stored/0.1.0/signed_maximum.rec")
    assert (replayed.status, replayed.stderr) == (253, "")
