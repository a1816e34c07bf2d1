"""Writes 3DSX, CXI and CIA files and dumps, and reads RomFS images, as the usual tools do."""

import itertools
import struct

from harness import rom

BASE = 0x100000
NONE = 0xFFFFFFFF


def relocation_table(indices):
    table, position = b"", 0
    for _, run in itertools.groupby(enumerate(indices), lambda pair: pair[1] - pair[0]):
        words = [index for _, index in run]
        table += struct.pack("<HH", words[0] - position, len(words))
        position = words[-1] + 1
    return table


def make_3dsx(name, romfs=b""):
    """A ROM as a 3DSX. Words that could be addresses get relocations, of either kind in turn."""
    elf = rom("3ds", name).read_bytes()
    segments = [struct.unpack_from("<8I", elf, 52 + 32 * i) for i in range(3)]
    end = segments[2][2] + segments[2][5]
    counts, contents, tables = b"", b"", b""
    for _, offset, address, _, size, *_ in segments:
        data = elf[offset : offset + size] + bytes(-size % 4)
        words = list(struct.unpack(f"<{len(data) // 4}I", data))
        absolute, relative = [], []
        for index, word in enumerate(words):
            target = (word + address + 4 * index) & NONE
            if BASE <= word < end:
                absolute.append(index)
                words[index] = word - BASE
            elif word and BASE <= target < end:
                relative.append(index)
                words[index] = target - BASE
        pair = [relocation_table(absolute), relocation_table(relative)]
        counts += struct.pack("<II", *(len(table) // 4 for table in pair))
        contents += struct.pack(f"<{len(words)}I", *words)
        tables += b"".join(pair)
    code, constants, data = (segment[4] + -segment[4] % 4 for segment in segments)
    bss = max(segments[2][5] - data, 0)
    body = counts + contents + tables
    sizes = (code, constants, data + bss, bss, 0, 0, 44 + len(body) if romfs else 0)
    return struct.pack("<4sHH9I", b"3DSX", 44, 8, 0, 0, *sizes) + body + romfs


def romfs_entry(image, is_file, parent, name):
    """Finds an entry through its hash table. Returns its offset and its words."""
    buckets, buckets_size, entries, _ = struct.unpack_from("<4I", image, 20 if is_file else 4)
    encoded = name.encode("utf-16-le")
    value = parent ^ 123456789
    for (unit,) in struct.iter_unpack("<H", encoded):
        value = ((value >> 5 | value << 27) & NONE) ^ unit
    (offset,) = struct.unpack_from("<I", image, buckets + 4 * (value % (buckets_size // 4)))
    count = 8 if is_file else 6
    while offset != NONE:
        words = struct.unpack_from(f"<{count}I", image, entries + offset)
        start = entries + offset + 4 * count
        if words[0] == parent and image[start : start + words[-1]] == encoded:
            return offset, words
        offset = words[-2]
    raise FileNotFoundError(name)


def romfs_file(image, path):
    *folders, name = path.split("/")
    parent = 0
    for folder in folders:
        parent, _ = romfs_entry(image, False, parent, folder)
    _, words = romfs_entry(image, True, parent, name)
    start = struct.unpack_from("<I", image, 36)[0] + words[2]
    return image[start : start + words[4]]


def luma_dump(exception, registers, status=0, address=0, code=b"", stack=b"", processor=11):
    """`registers` is r0-r15 and CPSR."""
    saved = struct.pack("<23I", *registers, status, status, address, 0x40000000, 0, 0)
    parts = [saved, code, stack, b"3dsx_app" + struct.pack("<Q", 0x000400000D921E00)]
    sizes = [len(part) for part in parts]
    header = struct.pack("<2I4H", 0xDEADC0DE, 0xDEADCAFE, 3, 1, processor, 0)
    return header + struct.pack("<6I", exception, 40 + sum(sizes), *sizes) + b"".join(parts)


def compress_code(code):
    """Backwards LZSS, of which only the zeros at the end are packed: 18 bytes in each reference."""
    groups = (len(code) - len(code.rstrip(b"\0")) - 98) // 144
    assert groups > 0
    stream = b"\x1f" + bytes(3) + b"\xf0\0" * 5 + (b"\xff" + b"\xf0\0" * 8) * groups
    unpacked = 3 + 5 * 18 + groups * 144
    packed = len(stream) + 8
    return code[:-unpacked] + stream[::-1] + struct.pack("<II", 8 << 24 | packed, unpacked - packed)


def make_cxi(name, *, romfs=b"", compress=False, stack=0x4000, services=None, writes_vram=False):
    elf = rom("3ds", name).read_bytes()
    segments = [struct.unpack_from("<8I", elf, 52 + 32 * i) for i in range(3)]
    code, sections = b"", b""
    for extra, (_, offset, address, _, size, *_) in zip(
        [stack, 0, segments[2][5]], segments, strict=True
    ):
        pages = -(-(size + 512 * (address == segments[2][2])) // 4096)
        code += elf[offset : offset + size].ljust(4096 * pages, b"\0")
        sections += struct.pack("<4I", address, pages, size, extra)
    code = compress_code(code) if compress else code
    romfs_start = -(-(0xC00 + len(code)) // 512)
    names = b"".join(text.encode().ljust(8, b"\0") for text in services or ["APT:U", "fs:USER"])
    vram = 0xFF81F000 if writes_vram else 0xFF91F000
    fields = {
        0x100: b"NCCH",
        0x118: struct.pack("<Q", 0x0004000001234500),
        0x180: struct.pack("<I11xB", 0x400, 4),
        0x1A0: struct.pack("<II8xII", 5, romfs_start - 5, romfs_start, bool(romfs)),
        0x20D: bytes([compress, 0, 0]) + sections,
        0x40F: b"\x30",
        0x450: names,
        0x570: struct.pack("<3I", vram, 0xFF91F600, 0xFE000200).ljust(0x70, b"\xff"),
        0xA00: struct.pack("<8sII", b".code", 0, len(code)),
    }
    head = bytearray(0xC00)
    for offset, field in fields.items():
        head[offset : offset + len(field)] = field
    body = bytes(head) + code
    return body.ljust(512 * romfs_start + 0x1000, b"\0") + romfs if romfs else body


def make_cia(cxi):
    """With a certificate chain, a ticket and metadata of the usual sizes, all blank."""
    header = struct.pack("<I4x4IQ", 0x2020, 0xA00, 0x350, 0xB34, 0, len(cxi))
    return header.ljust(0x2040 + 0xA00 + 0x380 + 0xB40, b"\0") + cxi
