"""The instruction tables agree with LLVM's disassembler on what each core can decode."""

import ctypes
import random
import re

import pytest
from harness import ROOT, execute

ARM, THUMB, A64 = range(3)
ORDINARY, TRAP, PRIVILEGED, INVALID = range(4)
SOURCES = ["features.c", "encodings_arm.c", "encodings_a64.c", "system_registers.c", "models.c"]

CRYPTO = "+crc,+aes,+sha2"
A76 = f"+v8.2a,{CRYPTO},+fullfp16,+dotprod"
MAX = f"{A76},+fp16fml,+sb"
AARCH32_CORES = {
    "arm926": ("v5te", ""),
    "arm1176": ("v6k", "+vfp2"),
    "cortex-a8": ("v7a", "+vfp3,+neon"),
    "cortex-a9": ("v7a", "+vfp3,+neon,+fp16,+mp"),
    "cortex-a7": ("v7a", "+vfp4,+neon,+mp,+hwdiv,+hwdiv-arm"),
    "pi4": ("v8a", "+neon,+fp-armv8,+crc,-crypto,-aes,-sha2"),
    "cortex-a53": ("v8a", f"+neon,+fp-armv8,{CRYPTO}"),
    "cortex-a76": ("v8a", f"+neon,+fp-armv8,{A76}"),
    "max": ("v8a", f"+neon,+fp-armv8,+v8.3a,{MAX}"),
    None: ("v8a", f"+neon,+fp-armv8,+v8.6a,{MAX},+bf16,+i8mm"),
}
A64_MAX = f"{MAX},+rcpc,+rcpc-immo,+jsconv,+complxnum,+sha3,+sm4,+flagm,+altnzcv,+fptoint,+pauth"
A64_CORES = {
    "pi4": "+crc",
    "cortex-a53": CRYPTO,
    "cortex-a76": f"{A76},+rcpc",
    "max": A64_MAX,
    None: f"{A64_MAX},+sve2,+bf16,+i8mm,+mte,+mops",
}


class Core(ctypes.Structure):
    _fields_ = (
        ("strings", ctypes.c_char_p * 3),
        ("midr", ctypes.c_uint32),
        ("features", ctypes.c_uint64),
    )


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    library = tmp_path_factory.mktemp("tables") / "tables.so"
    sources = [ROOT / "core/arch" / name for name in SOURCES]
    execute("cc", "-shared", "-fPIC", f"-I{ROOT}", *sources, "-o", library).assert_clean()
    loaded = ctypes.CDLL(str(library))
    loaded.instruction_needs.restype = ctypes.c_uint64
    loaded.cpu_model_named.restype = ctypes.POINTER(Core)
    return loaded


def sample(isa):
    """Random words, and words in and next to each row, which chance alone would seldom hit."""
    rng = random.Random(isa)
    text = (
        ROOT / "core/arch" / ("encodings_a64.c" if isa == A64 else "encodings_arm.c")
    ).read_text()
    words = {rng.getrandbits(32) for _ in range(6000)}
    for row in re.findall(r"\{(0x\w{8}), (0x\w{8}),", text):
        mask, value = (int(field, 16) for field in row)
        for attempt in range(90):
            free = rng.getrandbits(32) | rng.choice([0, 0, 0xF00, 0xF0F, 0xFF000])
            word = value | free & ~mask & rng.choice([-1, -1, ~0x1001, ~0x11001])
            words.add(word ^ (1 << rng.randrange(32)) if attempt % 3 else word)
    if isa == THUMB:
        moved = {0xF2: 0xEF, 0xF3: 0xFF, 0xF4: 0xF9}
        words |= {moved[w >> 24] << 24 | w & 0xFFFFFF for w in words if w >> 24 in moved}
        words = {w | 0xE0000000 for w in words if (w | 0xE0000000) >= 0xE8000000}
        # An `it` would change how what follows is decoded.
        words |= {w for w in range(0, 0xE800, 7) if w >> 8 != 0xBF or w % 16 == 0}
    return sorted(words)


def decoded(isa, core, words):
    """The words that LLVM decodes without complaint for this core, with their text."""
    if isa == A64:
        triple, features = "aarch64", A64_CORES[core]
    else:
        version, features = AARCH32_CORES[core]
        triple = ("thumb" if isa == THUMB else "arm") + version
    lines = []
    for word in words:
        halves = [word & 0xFFFF, word >> 16]
        if isa == THUMB:
            halves = halves[::-1] if word >> 16 else [word]
        lines.append("[" + " ".join(f"{half & 255} {half >> 8}" for half in halves) + "]")
    command = ["llvm-mc", "--disassemble", f"-triple={triple}", f"-mattr={features}"]
    result = execute(*command, stdin="\n".join(lines))
    complaints = dict(re.findall(r"<stdin>:(\d+):\d+: warning: (\w+)", result.stderr))
    texts = iter(result.stdout.splitlines()[1:])
    found = {}
    for line, word in enumerate(words, 1):
        complaint = complaints.get(str(line))
        text = next(texts) if complaint != "invalid" else None
        if not complaint:
            found[word] = " ".join(text.split())
    return found


# Where LLVM's idea of a core is not the hardware's, or is no matter of decoding.
NOT_COMPARED = re.compile(
    r"(m(cr|rc|crr|rrc|rs|sr)|cdp|ldc|stc|sys|vmrs|vmsr|dc |ic |at |tlbi|hint|bxj|ldlar|stllr)"
)
# ARMv7 calls these unpredictable and ARMv8 does not; cores run them.
UNPREDICTABLE = re.compile(r".*\bsp\b")
# LLVM's disassembler gives these to the oldest cores, and withholds the multiplies from them.
LAX_ON_OLD_CORES = re.compile(
    r"(ldrex|strex|(s|q|sh|u|uq|uh)(add|sub|asx|sax)|cps|blx? |vcvt.*#|mul|mla|[su]m(ull|lal))"
)


def is_comparable(isa, core, text):
    if isa == A64:
        return True
    if core in ("arm926", "arm1176") and (
        LAX_ON_OLD_CORES.match(text) or (isa == THUMB and text.startswith("v"))
    ):
        return False
    return not UNPREDICTABLE.match(text) and not (isa == THUMB and text.startswith("pl"))


@pytest.mark.parametrize("isa", [ARM, THUMB, A64], ids=["arm", "thumb", "a64"])
def test_tables_agree_with_llvm(tables, isa):
    known = decoded(isa, None, sample(isa))
    kinds = {word: tables.instruction_kind(isa, word) for word in known}
    known = {word: text for word, text in known.items() if not NOT_COMPARED.match(text)}
    assert len(known) > 3000
    wrong = [f"{word:08x} {known[word]}: invalid" for word in known if kinds[word] == INVALID]

    words = [word for word in known if kinds[word] == ORDINARY]
    for core in filter(None, A64_CORES if isa == A64 else AARCH32_CORES):
        features = tables.cpu_model_named(core.encode()).contents.features
        accepted = decoded(isa, core, words)
        for word in words:
            runs = tables.instruction_needs(isa, word) & ~features == 0
            if runs != (accepted.get(word) == known[word]) and is_comparable(
                isa, core, known[word]
            ):
                wrong.append(f"{word:08x} {known[word]}: {'runs' if runs else 'refused'} on {core}")
    assert not wrong, "\n".join(wrong)
