"""The parsers of bench/fuzz: where each comes from, its seed, and its worst case."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from workloads import BENCH, BUILD, PORTS, ROOT, sysroot

PORT = PORTS["arm64"]
DRIVERS = BENCH / "parsers"
OUTPUT = BUILD / "bench/parsers"


@dataclass(frozen=True)
class Parser:
    name: str
    package: str
    library: str  # It is linked statically if this is an archive.
    source_package: str
    sources: str  # Patterns for the files that a native build compiles; "!" leaves some out.
    seed: bytes
    worst: bytes
    flags: str = ""  # For a native build.
    empty_header: str = ""  # One that the library's own build would have generated.
    has_limit: bool = True  # Otherwise `worst` only shows that the stack can be overflowed.
    set_aside: bool = False

    @property
    def root(self) -> Path:
        return sysroot(PORT, self.package)

    @property
    def driver(self) -> Path:
        return next(DRIVERS.glob(f"{self.name}.c*"))

    def compiled(self, name: str, *command: str | Path) -> Path:
        program = OUTPUT / name
        newest = max(path.stat().st_mtime for path in (self.driver, DRIVERS / "main.c"))
        if not program.exists() or program.stat().st_mtime < newest:
            OUTPUT.mkdir(parents=True, exist_ok=True)
            headers = [f"-idirafter{self.root}/usr/include/{part}" for part in ("", PORT.triplet)]
            subprocess.run([*command, *headers, "-lm", "-o", program], check=True)
        return program

    def guest(self) -> list[str | Path]:
        """What faultline needs to run the driver with Debian's own build of the library."""
        libraries = self.root / "usr/lib" / PORT.triplet
        is_static = self.library.endswith(".a")
        program = self.compiled(
            self.name,
            f"{PORT.triplet}-{'g++' if self.driver.suffix == '.cpp' else 'gcc'}",
            "-O2",
            "-g",
            "-static" if is_static else "-Wl,--allow-shlib-undefined",
            self.driver,
            DRIVERS / "main.c",
            libraries / self.library,
        )
        return [program] if is_static else ["--sysroot", self.root, program]

    def native(self) -> Path:
        """Debian's source of the library, built for AFL++'s persistent mode."""
        script = [str(ROOT / "scripts/debian-source"), self.source_package]
        folder = Path(subprocess.check_output(script, text=True).strip())
        for template in (*folder.glob("src/*.generic"), *folder.glob("src/*.dist")):
            shutil.copy(template, template.with_suffix(""))
        if self.empty_header:
            (folder / self.empty_header).touch()
        files: set[Path] = set()
        for pattern in self.sources.split():
            found = set(folder.glob(pattern.lstrip("!")))
            files = files - found if pattern.startswith("!") else files | found
        return self.compiled(
            f"{self.name}-native",
            "afl-clang-fast++" if self.driver.suffix == ".cpp" else "afl-clang-fast",
            "-O1",
            "-w",
            "-fsanitize=fuzzer",
            *self.flags.replace("-I", f"-I{folder}/").split(),
            self.driver,
            *sorted(files),
        )


def nested(opening: bytes, levels: int, leaf: bytes, closing: bytes = b"") -> bytes:
    return opening * levels + leaf + closing * levels


def nested_messages(levels: int) -> bytes:
    """Field 2 of Protocol Buffers within itself, with every length padded to three bytes."""
    lengths = range(4 * (levels - 1), -1, -4)
    return b"".join(bytes([0x12, n & 127 | 128, n >> 7 & 127 | 128, n >> 14]) for n in lengths)


PARSERS = [
    # The limit is 1,000 levels. Printing goes deeper than parsing, and deepest for a number.
    Parser(
        "cjson",
        "libcjson-dev",
        "libcjson.so",
        "cjson",
        "cJSON.c",
        b'{"name":"x","list":[1,2.5,true,null]}',
        nested(b"[", 1000, b"1e-308", b"]"),
    ),
    # The limit is 100 levels, and wording the error about that goes deepest.
    Parser(
        "tinyxml2",
        "libtinyxml2-dev",
        "libtinyxml2.so",
        "tinyxml2",
        "tinyxml2.cpp",
        b'<?xml version="1.0"?><list kind="a"><item>text &amp; more</item><!-- c --></list>',
        nested(b"<a>", 100, b""),
    ),
    # Nothing limits the depth. Brackets take quadratic time, and block sequences do not.
    Parser(
        "libyaml",
        "libyaml-dev",
        "libyaml.a",
        "libyaml",
        "src/*.c",
        b"name: x\nlist:\n- 1\n- [2, {a: b}]\n",
        nested(b"- ", 500_000, b"1"),
        '-Iinclude -DYAML_VERSION_STRING="0" -DYAML_VERSION_MAJOR=0 -DYAML_VERSION_MINOR=0 '
        "-DYAML_VERSION_PATCH=0",
        has_limit=False,
    ),
    # Groups nest only 250 deep, but measuring a lookbehind follows references for 2,000 branches,
    # and takes most stack for each where that is a lookbehind within a lookahead.
    Parser(
        "pcre2",
        "libpcre2-dev",
        "libpcre2-8.a",
        "pcre2",
        "src/pcre2_*.c !src/*jit_[mt]* !src/*dftables.c !src/*fuzzsupport.c !src/*printint.c "
        "!src/*ucptables.c !src/*match*.c !src/*subst*.c !src/*convert.c",
        rb"^(?<=(?1))(a(?2))(b|c)(?=[d-e]+)\d{2,3}\1$",
        b"(?<=(?1))" + nested(b"(%b)" % nested(b"(?=(?<=", 124, b"(?+1)", b"))"), 17, b"(a)"),
        "-Isrc -DHAVE_CONFIG_H -DPCRE2_CODE_UNIT_WIDTH=8 -DSUPPORT_UNICODE",
    ),
    # The limit is 200 levels. A function statement takes most, as it holds a FuncState.
    Parser(
        "lua",
        "liblua5.4-dev",
        "liblua5.4.a",
        "lua5.4",
        "src/*.c !src/lua.c !src/luac.c !src/l*lib.c !src/linit.c src/lauxlib.c",
        b'local t = {1, x = "a"}\nfunction f(a) if a then return (a + 1.5) * g(t) end end\n',
        nested(b"function f() ", 198, b"x=1.5"),
    ),
    # The limit is 2,048 levels. Finished items are attached by recursion, and if the outermost is
    # refused, as in a byte string, all are freed by another recursion on top of that one.
    Parser(
        "libcbor",
        "libcbor-dev",
        "libcbor.so",
        "libcbor",
        "src/**/*.c !src/allocators.c",
        b"\xa2\x61a\x82\x01\x42hi\x61b\xc1\x18\x64",
        b"\x5f" + nested(b"\xc1", 2047, b"\x80"),
        "-Isrc",
    ),
    # The limit is 2,048 values, the innermost included. Dumping goes deepest, in snprintf.
    Parser(
        "jansson",
        "libjansson-dev",
        "libjansson.a",
        "jansson",
        "src/*.c",
        b'{"name":"x","list":[1,2.5,true,null]}',
        nested(b"[", 2047, b"2.5", b"]"),
        "-Isrc -DHAVE_STDINT_H -DHAVE_UNISTD_H",
        "src/jansson_private_config.h",
        set_aside=True,
    ),
    # Statements and expressions nest 100 deep, but nothing counts function declarations or `new`.
    Parser(
        "mujs",
        "libmujs-dev",
        "libmujs.a",
        "mujs",
        "js*.c utf.c regexp.c",
        b'var t = [1, {x: "a"}];\nfunction f(a) { if (a) return (a + 1.5) * g(t); }\n',
        nested(b"function f(){", 80_000, b""),
        has_limit=False,
    ),
    # Bison's stack has 10,000 places, of which a list takes fewest. Freeing the tree recurses.
    Parser(
        "libconfig",
        "libconfig-dev",
        "libconfig.a",
        "libconfig",
        "lib/*.c",
        b'name = "x";\nbox = { size = [1, 2]; items = (1.5, true); };\n',
        b"a=" + nested(b"(", 5000, b""),
        "-Ilib",
        set_aside=True,
    ),
    # Nothing limits the depth, and each level starts with the length of all that it holds.
    Parser(
        "protobuf-c",
        "libprotobuf-c-dev",
        "libprotobuf-c.a",
        "protobuf-c",
        "protobuf-c/protobuf-c.c",
        b"\x0a\x04root\x12\x06\x0a\x04leaf",
        nested_messages(50_000),
        has_limit=False,
        set_aside=True,
    ),
]
