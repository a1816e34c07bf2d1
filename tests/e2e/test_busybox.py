"""Debian's static busybox does real work as it does under qemu-user."""

import gzip
import hashlib

import pytest
from harness import assert_same_as_qemu, faultline, on_ports, sysroot

from bench import inputs

pytestmark = on_ports("armel", "arm64")


@pytest.fixture(scope="module")
def text():
    return inputs.text(3_000_000).encode()


def busybox(port):
    return sysroot(port, "busybox-static") / "bin/busybox"


def run(port, *arguments, **options):
    return assert_same_as_qemu(port, busybox(port), *arguments, **options).assert_clean()


def test_sha256sum_of_a_file(port, text, tmp_path):
    (tmp_path / "input").write_bytes(text)
    result = run(port, "sha256sum", "input", cwd=tmp_path)
    assert result.stdout == f"{hashlib.sha256(text).hexdigest()}  input\n"


def test_sort(port, text):
    assert run(port, "sort", stdin=text).stdout_bytes.splitlines() == sorted(text.splitlines())


def test_gzip_and_back(port, text):
    packed = run(port, "gzip", stdin=text).stdout_bytes
    assert gzip.decompress(packed) == text
    assert run(port, "gzip", "-d", stdin=packed).stdout_bytes == text


def test_awk(port, text):
    program = '{ seen[$2]++; sum += $1 } END { printf "%d %.3f\\n", length(seen), sum / NR }'
    rows = [line.split() for line in text.splitlines()]
    mean = sum(int(row[0]) for row in rows) / len(rows)
    expected = f"{len({row[1] for row in rows})} {mean:.3f}\n"
    assert run(port, "awk", program, stdin=text).stdout == expected


def test_sed(port, text):
    result = run(port, "sed", "-E", r"s/^([0-9]+) /<\1>/", stdin=text)
    assert result.stdout_bytes.splitlines() == [
        b"<" + line.replace(b" ", b">", 1) for line in text.splitlines()
    ]


def test_bc(port):
    result = run(port, "bc", "-l", stdin=inputs.digits_of_pi(400))
    assert result.stdout.startswith("3.14159265358979323846264338327950288")


def test_a_failure_keeps_its_message_and_status(port, tmp_path):
    assert assert_same_as_qemu(port, busybox(port), "sort", "missing", cwd=tmp_path).status == 2


def test_the_status_is_the_guests_own(port):
    result = faultline(busybox(port), "awk", "BEGIN { exit 42 }")
    assert (result.status, result.stderr) == (42, "")
