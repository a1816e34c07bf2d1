"""Dictionaries, tuples and a heap: the cheapest path across a grid."""

import heapq

SIZE = 130

costs = {(x, y): (x * 7919 + y * y * 31) % 9 + 1 for x in range(SIZE) for y in range(SIZE)}
best = {(0, 0): 0}
frontier = [(0, 0, 0)]
while frontier:
    total, x, y = heapq.heappop(frontier)
    for place in ((x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)):
        if place in costs and (place not in best or total + costs[place] < best[place]):
            best[place] = total + costs[place]
            heapq.heappush(frontier, (best[place], *place))
print(best[SIZE - 1, SIZE - 1], sum(best.values()))
