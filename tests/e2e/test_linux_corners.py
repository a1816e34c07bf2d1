"""Corners of the kernel's interface where the host's own answer would not be the guest's."""

import shutil

import pytest
from harness import FAULTLINE, execute, faultline, on_ports, rom

PARTS = ["file_ioctls", "process_controls", "clock_numbers", "exclusive_waiters", "own_file"]
PARTS += ["listed_permissions", "memory_sizes", "growing_mapping", "queued_signals"]
PARTS += ["whole_peek", "large_file", "thread_states"]


@on_ports("armhf", "arm64")
@pytest.mark.parametrize("part", PARTS)
def test_the_guest_gets_what_linux_gives(port, part, tmp_path):
    copy = shutil.copy(rom(port, "corners"), tmp_path)  # One part tries to empty its own file.
    faultline(copy, part, cwd=tmp_path).assert_clean()


@on_ports("armhf", "arm64")
def test_block_devices_answer_in_the_guests_layouts(port, tmp_path):
    result = faultline(rom(port, "corners"), "block_ioctls", cwd=tmp_path)
    if result.status == 77 and not result.stderr:
        pytest.skip("this user cannot attach a loop device")
    result.assert_clean()


@pytest.mark.parametrize("limits", ["ulimit -n 300", "ulimit -S -n 300", "ulimit -n 4096"])
def test_a_program_can_open_as_many_descriptors_as_its_limit_says(limits):
    command = [FAULTLINE, rom("arm64", "corners"), "descriptor_count"]
    execute("sh", "-c", f'{limits}; exec "$@"', "sh", *command).assert_clean()


def test_a_mapping_grows_in_a_replay_as_it_did_in_the_run(tmp_path):
    recording = tmp_path / "run"
    faultline("--record", recording, rom("arm64", "corners"), "growing_mapping").assert_clean()
    faultline("replay", recording).assert_clean()


def test_an_unknown_file_ioctl_is_named_and_a_probe_is_not(compile_snippet, tmp_path):
    source = """
        #include <fcntl.h>
        #include <linux/fsverity.h>
        #include <sys/ioctl.h>
        int main(void) {
            int fd = creat("file", 0600);
            ioctl(fd, TIOCGSERIAL, 0);
            ioctl(fd, FS_IOC_MEASURE_VERITY, 0);
        }"""
    result = faultline(compile_snippet("armhf", source), cwd=tmp_path, report=True)
    (finding,) = result.report["findings"]
    assert finding["kind"] == "unimplemented" and "0xc0046686" in finding["message"]
