"""Writes the fuzz targets' guests and seeds into a folder, from the built ROMs."""

import io
import random
import shutil
import struct
import sys
from pathlib import Path

from formats_3ds import luma_dump, make_3dsx, make_cia, make_cxi
from harness import PORTS, execute, faultline, rom

RECORDING_HEADER_SIZE = 18

SCRIPT = b"""\xef\xbb\xbf# every step\r
wait 3\nat 0x10\nwait-for Press A\npress A+B 2\ntouch 10 20 3\nhold L\nrelease L\ncircle -156 20
keyboard Ada\nkeyboard-cancel\nexpect Hello\nscreenshot a.png\ndrag 1 2\nlift
expect-screen "a b" top allow 2.5%
within 9 wait-for-screen a b.png region 1 2 3 4 tolerance 8\nquit
"""

# `%x` stands for the program's entry point.
GDB_SESSIONS = [
    "qSupported:swbreak+;hwbreak+ QStartNoAckMode ? Hg0 Hc-1 qC T1 qAttached qfThreadInfo qOffsets",
    "qXfer:features:read:target.xml:0,fff qXfer:threads:read::0,80 qXfer:auxv:read::8,10",
    "qXfer:exec-file:read::0,80 qGetTLSAddr:1,0,0 g p0 P1=01000000 P1=0100000000000000 G00 k",
    "m%x,40 M%x,2:0000 X%x,2:}]a s S05 vCont? vCont;s:1;c bs bc C0b D",
    "Z0,%x,4 Z2,%x,4 Z3,%x,4000 Z4,%x,1 c z0,%x,4 c bc z2,%x,4 c c vKill;1",
    "vFile:open:2f6465762f6e756c6c,0,0 vFile:pread:0,10,0 vFile:fstat:0 vFile:close:0",
    "$qC#b4+-\x03$m0,4#fd",
]
MONITOR_SESSIONS = [
    "break descend;condition 1 depth == 1;continue;backtrace;up;frame 0;print *node;finish;why",
    "print first.next->name[1] + (3 << 2) / -1;print/x &first;whatis last;set first.weight = 7",
    "x/4i $pc;x/8xw $sp;x/s first.name;list descend;disassemble;map;tls;stack;thread 1;help x",
    "watch first.next;tbreak bare.c:38;step;next;stepi 3;reverse-step;when;goto 9;delete 1",
    "continue;last-write $sp;reverse-finish;reverse-continue;print per_thread;print sizeof(Node)",
]


def object_archive(work):
    members = [shutil.copy(rom(port, "bare-object"), work / f"{port}.o") for port in PORTS[:2]]
    execute("ar", "rcS", work / "objects.a", *members).assert_clean()
    return (work / "objects.a").read_bytes()


def romfs_image(work):
    for name in "a.txt", "b/c/héros", "b/d":
        path = work / "romfs" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    return faultline("--romfs", work / "romfs", rom("3ds", "files"), "dump_romfs").stdout_bytes


def recordings(work, program):
    """As it is written, and with its records unpacked."""
    faultline("--record", work / "recording", program)
    packed = (work / "recording").read_bytes()
    return [
        packed,
        packed[:RECORDING_HEADER_SIZE] + execute("zstd", "-d", stdin=packed).stdout_bytes,
    ]


def uleb(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + uleb(number >> 7)


def records_of(data):
    """Each as its kind, its numbers and its bytes."""
    stream = io.BytesIO(data)

    def number():
        (byte,) = stream.read(1)
        return byte if byte < 0x80 else byte & 0x7F | number() << 7

    while stream.tell() < len(data):
        yield number(), [number() for _ in range(number())], stream.read(number() + 1)[:-1]


def odd_recordings(unpacked, noise):
    """Numbers vary in length, so a fuzzer seldom makes one extreme, or adds a kind of record."""
    for _ in range(150):
        records = list(records_of(unpacked[RECORDING_HEADER_SIZE:]))
        place = noise.randrange(len(records))
        numbers = records[place][1]
        usual = [number for _, others, _ in records for number in others]
        extreme = noise.choice([1 << 32, 1 << 38, 1 << 63, 1 << 64]) - noise.choice([1, 4096])
        if numbers and noise.randrange(2):
            numbers[noise.randrange(len(numbers))] = extreme
        else:
            numbers = [*numbers, *noise.choices(usual, k=9)][:9]
            records.insert(place + 1, (noise.randrange(1, 22), numbers, records[place][2][:200]))
        yield unpacked[:RECORDING_HEADER_SIZE] + b"".join(
            b"".join(map(uleb, [kind, len(numbers), *numbers, len(data)])) + data + b"\0"
            for kind, numbers, data in records
        )


def dumps():
    (entry,) = struct.unpack_from("<I", rom("3ds", "hello").read_bytes(), 24)
    stack = struct.pack("<64I", *range(entry, entry + 64 * 36, 36))
    registers = [*range(13), 0x8007F00, entry + 8, entry + 0x100, 0x10]
    return [luma_dump(kind, registers, 0x805, 4, bytes(96), stack) for kind in range(4)]


def gdb_sessions():
    sessions = ["monitor " + text.replace(";", "\nmonitor ") for text in MONITOR_SESSIONS]
    for port in "armhf", "arm64":
        (entry,) = struct.unpack_from("<I", rom(port, "bare").read_bytes(), 24)
        sessions += [s.replace(" ", "\n").replace("%x", f"{entry & ~1:x}") for s in GDB_SESSIONS]
    # The length chooses the guest.
    return [(text + end).encode() for text in sessions for end in ("", "\n")]


def gpu_work(noise):
    """A GX command, the set-up and a draw of gpu_random's, and vertices for it."""
    linear, size = 0x30000000, 16 << 16 | 16
    commands = [
        (0, linear, linear + 64, 4096),
        (2, linear, 1, linear + 4096),
        (3, linear, linear + 4096, size, size, 0x1000),
        (4, linear, linear + 512, 256, 0x10002, 0x20001),
    ]
    printed = faultline(rom("3ds", "gpu_random"), 1, 100, "lists").stdout.splitlines()[:-1]
    first, *later = map(bytes.fromhex, printed)
    set_up = first[: first.index(struct.pack("<I", 0xF0200)) - 4]
    return [
        struct.pack("<8I", *(*noise.choice(commands), *[0] * 8)[:8])
        + set_up
        + draw
        + struct.pack("<4I", *[0x12345678, 0xF0010] * 2)
        + struct.pack("<216f", *(noise.uniform(-1, 1.5) for _ in range(216)))
        for draw in later
    ]


def sound_settings(noise):
    """Some words are addresses in linear memory, in the CPU's order of halves or in the DSP's."""
    words = [0x20000000, 0x2000, 0x3F800000, 1, 0]
    chosen = [noise.choice([*words, *[noise.getrandbits(32)] * 4]) for _ in range(400)]
    return struct.pack("<400I", *chosen)


def linux_calls(width, noise):
    """Each begins by making things for random calls to act on, in the encoding of caller.c."""
    zero, one, page, last_page, cwd = b"\0", b"\x10", b"\x88", b"\xf8", b"\6\0"
    start = [
        ((322, 56), cwd, b"\x0b\4", b"\6\1", b"\x15\xff\1"),  # openat
        ((4, 64), b"\x30", page, b"\x1a"),  # write
        ((323, 34), cwd, b"\x0b\5", b"\x15\xff\1"),  # mkdirat
        ((359, 59), page),  # pipe2
        ((288, 199), one, b"\x15\1\x08", zero, page),  # socketpair
        ((357, 20),),  # epoll_create1
        ((174, 134), b"\xa0", b"\x1e\x09", zero, b"\x80"),  # rt_sigaction
        ((120, 220), b"\6\2", last_page),  # clone
        ((192, 222), zero, b"\x4a", b"\x30", b"\6\4"),  # mmap
    ]
    made = b"".join(
        struct.pack("<H", numbers[width]) + b"".join(arguments) + zero * (6 - len(arguments))
        for numbers, *arguments in start
    )
    # Mostly small numbers and good pointers, so that a call gets past its first checks.
    likely = [*range(0, 0x90, 0x10), 0x07, 0x17, 0x88, 0x88, 0x98, 0x1A]
    return [
        made + struct.pack("<H", number) + bytes(noise.choices(likely, k=6)) + noise.randbytes(200)
        for number in range(453)
    ]


def seeds(work):
    bare = [rom(port, "bare") for port in PORTS]
    programs = [*bare, rom("armhf", "bare-clang"), rom("arm64", "bare-clang")]
    programs = [path.read_bytes() for path in programs]
    objects = [rom(port, "bare-object").read_bytes() for port in PORTS]
    execute("llvm-strip", "-o", work / "stripped", rom("armhf", "bare")).assert_clean()
    execute("llvm-strip", "-g", "-o", work / "3ds", rom("3ds", "hello")).assert_clean()
    others = [work / "stripped", work / "3ds", rom("armhf", "plugin.so")]
    others = [path.read_bytes() for path in others]
    image = romfs_image(work)
    noise = random.Random(1)
    recorded = []
    for program in bare:
        packed, unpacked = recordings(work, program)
        recorded += [packed, unpacked, *odd_recordings(unpacked, noise)]
    return {
        "elf": programs + others,
        "scan": programs + others,
        "diff": [*programs, *objects, object_archive(work)],
        "3dsx": [make_3dsx("hello"), make_3dsx("hello", image)],
        "title": [make_cxi("hello", compress=True), make_cia(make_cxi("hello", romfs=image))],
        "romfs": [image],
        "dump": dumps(),
        "recording": recorded,
        "script": [SCRIPT, b"START@30"],
        "gdb": gdb_sessions(),
        "arm-calls": linux_calls(0, noise),
        "arm64-calls": linux_calls(1, noise),
        "gpu": gpu_work(noise),
        "3ds-calls": [noise.randbytes(600) for _ in range(400)],
        "sound": [sound_settings(noise) for _ in range(40)],
    }


def main(folder):
    guests = {
        "armhf": rom("armhf", "bare"),
        "arm64": rom("arm64", "bare"),
        "object": rom("armhf", "bare-object"),
        "3ds": rom("3ds", "hello"),
    }
    for name in "guests", "work":
        (folder / name).mkdir()
    for name, path in guests.items():
        shutil.copy(path, folder / "guests" / name)
    for target, inputs in seeds(folder / "work").items():
        (folder / "seeds" / target).mkdir(parents=True)
        for number, data in enumerate(inputs):
            (folder / "seeds" / target / str(number)).write_bytes(data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
