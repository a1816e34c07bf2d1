"""The scripts that fetch things refuse wrong input and keep to their own folder."""

import os
import re

from harness import ROOT, execute, sysroot


def test_an_archive_with_another_hash_is_refused(tmp_path):
    archive = tmp_path / "unicorn.tar.gz"
    archive.write_text("not the release")
    result = execute(ROOT / "scripts/fetch-unicorn", archive)
    assert (result.status, result.stdout) == (1, "")
    assert "SHA-256" in result.stderr


def test_an_unknown_port_is_refused():
    result = execute(ROOT / "scripts/sysroot", "mips")
    assert (result.status, result.stdout) == (1, "")
    assert "armel|armhf|arm64" in result.stderr


def test_a_sysroots_loader_link_stays_inside_it(port):
    root = sysroot(port, "musl")
    (loader,) = root.glob("lib/ld-musl-*.so.1")
    assert not os.readlink(loader).startswith("/")
    assert loader.resolve(strict=True).is_relative_to(root.resolve())


def test_no_package_is_named_after_a_version():
    """Such a name, like libclang-rt-14-dev, exists in only some releases of Debian."""
    names = re.findall(r"^[a-z0-9]\S*", (ROOT / "scripts/packages.txt").read_text(), re.M)
    assert len(names) > 30
    assert [name for name in names if re.search(r"-\d+(-|$)", name)] == []
