"""Translated code that is kept between runs changes nothing but speed."""

import os
import shutil

import pytest
from harness import ENGINE, cross_root, faultline, needs_plain_build, on_ports, rom

pytestmark = [
    needs_plain_build,
    pytest.mark.skipif(
        ENGINE == "portable" or os.uname().machine != "x86_64" or "FAULTLINE_ENGINE" in os.environ,
        reason="only plain native code is kept",
    ),
]

# Hot loops, floating point that the host cannot do, helpers, and at the end a fault if asked.
PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include <fenv.h>
__attribute__((noinline)) int answer(void) { return ANSWER; }
int main(int argc, char **argv) {
    volatile double zero = 0, third = 1;
    unsigned sum = 0;
    for (int i = 0; i < 500000; i++)
        sum = sum * 31 + (i % 3 ? answer() : i);
    fesetround(FE_UPWARD);
    printf("%d %u %f %a\n", answer(), sum, zero / zero, third / 3);
    fflush(stdout);
    return argc > 1 ? *(volatile int *)atol(argv[1]) : 0;
}
"""


def images(folder):
    return sorted(folder.glob("*.code"))


def run(folder, *arguments, **options):
    return faultline("--code-cache", folder, "--seed", 1, *arguments, **options)


def fill(folder, *arguments):
    """Returns the first result, which no kept code had a part in."""
    first = run(folder, *arguments)
    run(folder, *arguments)
    assert images(folder)
    return first


def outcome(result):
    return result.status, result.stdout, result.stderr


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def test_counts_and_faults_are_the_same_from_kept_code(port, compile_snippet, cache):
    program = compile_snippet(port, PROGRAM, "-DANSWER=7", "-fno-ipa-cp", "-lm")
    fill(cache, program)
    (image,) = images(cache)
    for arguments in ([program], [program, "16"], ["--max-instructions", 1234567, program]):
        fresh = run(cache, "--no-code-cache", *arguments)
        assert outcome(run(cache, *arguments)) == outcome(fresh)
        assert fresh.stdout or fresh.status == 124
    assert images(cache) == [image]


TWO_STACKS = r"""
#include <stdio.h>
#include <ucontext.h>
static ucontext_t outer, inner;
static char stack[1 << 16];
static void work(void) { printf("%f\n", 1.5); }
int main(void) {
    getcontext(&inner);
    inner.uc_stack = (stack_t){stack, 0, sizeof stack};
    inner.uc_link = &outer;
    makecontext(&inner, work, 0);
    return swapcontext(&outer, &inner);
}
"""


def test_code_is_kept_when_the_stacks_lie_far_apart(compile_snippet, cache):
    program = compile_snippet("arm64", TWO_STACKS, "-static")
    for _ in range(6):
        run(cache, program).assert_clean()
    (image,) = images(cache)
    written = image.stat().st_ctime_ns
    for _ in range(2):
        assert run(cache, program).stdout == "1.500000\n"
        assert image.stat().st_ctime_ns == written


def test_a_program_that_runs_once_writes_no_image(cache):
    run(cache, rom("arm64", "hello")).assert_clean()
    assert not images(cache)


@on_ports("armhf", "arm64")
def test_new_code_at_the_same_address_is_run(port, compile_snippet, cache):
    """The programs need the same libraries, so each from the third on loads another's image."""
    for answer in range(1, 5):
        program = compile_snippet(port, PROGRAM, f"-DANSWER={answer}", "-lm", static=False)
        result = run(cache, "--sysroot", cross_root(port), program).assert_clean()
        assert result.stdout.split()[0] == str(answer)
        assert len(images(cache)) == (answer > 1)


def test_a_library_that_has_changed_is_run(compile_snippet, cache, tmp_path):
    def library(answer):
        source = f"int answer(void) {{ return {answer}; }}"
        return compile_snippet("arm64", source, "-shared", name="answer.c", static=False)

    source = "int answer(void); int main(void) { return answer(); }"
    program = compile_snippet("arm64", source, library(3), static=False)
    command = ["--sysroot", cross_root("arm64"), program]
    assert fill(cache, *command).status == 3
    assert library(4) == tmp_path / "answer"
    assert run(cache, *command).status == 4


@pytest.mark.parametrize("damage", ["truncate", "overwrite", "empty"])
def test_a_damaged_image_is_not_used(cache, damage):
    expected = outcome(fill(cache, rom("arm64", "hello")))
    (image,) = images(cache)
    before = image.stat()
    if damage == "overwrite":
        with image.open("r+b") as file:
            file.seek(4096)
            file.write(b"\xcc" * (before.st_size - 4096))
    else:
        os.truncate(image, before.st_size // 2 if damage == "truncate" else 0)
        os.utime(image, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert outcome(run(cache, rom("arm64", "hello"))) == expected


def test_a_folder_that_others_can_write_is_not_used(cache):
    cache.mkdir()
    cache.chmod(0o777)
    for _ in range(2):
        run(cache, rom("arm64", "hello")).assert_clean()
    assert not list(cache.iterdir())


@pytest.mark.parametrize("option", ["--no-code-cache", "--throwaway", "--check=heap"])
def test_some_runs_leave_no_cache(cache, option):
    for _ in range(2):
        run(cache, option, rom("arm64", "hello")).assert_clean()
    assert not cache.exists()


def test_the_oldest_images_make_room_and_other_files_stay(cache):
    cache.mkdir(0o700)
    old, other = cache / f"{0:016x}.code", cache / "notes.code"
    for path in (other, old):
        path.touch()
        os.truncate(path, 513 << 20)
    fill(cache, rom("arm64", "hello"))
    assert other.exists() and not old.exists()


def test_the_folder_may_be_deleted(cache):
    expected = outcome(fill(cache, rom("armel", "hello")))
    shutil.rmtree(cache)
    assert outcome(run(cache, rom("armel", "hello"))) == expected
