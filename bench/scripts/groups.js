// Objects, strings, sorting and JSON, under a JIT compiler.
const groups = new Map();
for (let i = 0, state = 1; i < 100000; i++) {
  state = (state * 48271) % 2147483647;
  const name = "group" + (state % 500);
  if (!groups.has(name)) groups.set(name, []);
  groups.get(name).push({ id: i, score: state % 1000 });
}
let sum = 0;
for (const members of groups.values()) {
  members.sort((a, b) => a.score - b.score || a.id - b.id);
  sum += JSON.parse(JSON.stringify(members))[0].id;
}
console.log(groups.size, sum);
