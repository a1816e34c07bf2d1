"""For bench/causes: makes a bad pointer when some percent of the work is done, and uses it last."""

import ctypes
import sys

ROUNDS = 280
pointer = ctypes.c_char_p(b"text")
words = {}
for turn in range(ROUNDS):
    if turn == ROUNDS * int(sys.argv[1]) // 100:
        pointer = ctypes.c_char_p(4096)
    for i in range(5000):
        words[(turn * 7919 + i * 31) % 100_003] = [str(i), turn]
print(pointer.value)
