"""Writes 3DSX files and dumps, and reads RomFS images, as the console's tools and libctru do."""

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
