"""For bench/causes: makes a bad pointer when some percent of the work is done, and uses it last."""

import ctypes
import sys

ROUNDS = int(sys.argv[1])
BAD_ROUND = ROUNDS * int(sys.argv[2]) // 100 if sys.argv[2:] else -1
pointer = ctypes.c_char_p(b"text")
words = {}
for turn in range(ROUNDS):
    if turn == BAD_ROUND:
        pointer = ctypes.c_char_p(4096)
    for i in range(5000):
        words[(turn * 7919 + i * 31) % 100_003] = [str(i), turn]
print(pointer.value)
