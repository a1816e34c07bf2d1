"""Seeded input files for the workloads."""

import itertools
import random
import string
from collections.abc import Callable


def text(size: int) -> str:
    """Lines of a number and eight words, with a few common words and many rare ones."""
    generator = random.Random(1)
    words = [
        "".join(generator.choices(string.ascii_lowercase, k=generator.randint(2, 9)))
        for _ in range(5000)
    ]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    lines = []
    while size > 0:
        chosen = generator.choices(words, cum_weights=weights, k=8)
        lines.append(f"{generator.randrange(100_000)} {' '.join(chosen)}\n")
        size -= len(lines[-1])
    return "".join(lines)


def picture(size: int) -> str:
    """A PPM image of about `size` bytes: rows of noisy gradients, each shifted from the last."""
    generator = random.Random(1)
    width = 2000
    row = "".join(chr(32 + i // 60 % 80 + generator.randrange(12)) for i in range(6 * width))
    rows = [row[y * 9 % (3 * width) :][: 3 * width] for y in range(size // (3 * width))]
    return f"P6 {width} {len(rows)} 127\n{''.join(rows)}"


def digits_of_pi(size: int) -> str:
    """A bc program that prints `size` digits."""
    return f"scale = {size}; 4 * a(1)\n"


def c_source(size: int) -> str:
    """Functions that need no header, each with a loop and a call to the one before."""
    source = "int f0(int *values, int count);\n"
    number = 0
    while len(source) < size:
        number += 1
        source += f"""
int f{number}(int *values, int count) {{
    int sum = {number};
    for (int i = 0; i < count; i++)
        sum += values[i] % {number + 2} ? values[i] << 2 : f{number - 1}(values + i, sum);
    return sum;
}}
"""
    return source


GENERATORS: dict[str, Callable[[int], str]] = {
    generator.__name__: generator for generator in (text, picture, digits_of_pi, c_source)
}
