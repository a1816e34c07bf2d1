-- Tables, closures, strings and the garbage collector.
local function grow(depth)
  if depth == 0 then return {} end
  return { grow(depth - 1), grow(depth - 1) }
end

local function size(tree)
  return tree[1] and 1 + size(tree[1]) + size(tree[2]) or 1
end

local nodes, names = 0, {}
for _ = 1, 60 do nodes = nodes + size(grow(11)) end
for i = 1, 15000 do names[i] = ("%x"):format(i * 7919 % 100003):reverse() end
table.sort(names, function(a, b) return a > b end)
print(nodes, #table.concat(names), names[1000])
