const PAGE_ROWS = 100;
const HEIGHT = 26;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const column = (name) => data.columns[data.names.indexOf(name)];
const table = byId("sources");
const collator = new Intl.Collator(undefined, { numeric: true });
// Names match whatever their case, spaces and style of minus sign.
const plain = (text) => String(text).toLowerCase().replace(/[\s_]/g, "").replace(/[\u2212\u2013]/g, "-");
const keys = (column("Name") ?? column("Row")).map(plain);
const order = keys.map((_, rank) => rank);
let first = 0;

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function sketch(letters, knownZ) {
  const { bins, range: [low, high] } = data.sketch;
  const line = (z, kind) => svg("path", { class: kind, d: `M${(bins * (Math.log1p(z) - low)) / (high - low)} 0V${HEIGHT}` });
  const ticks = Array.from({ length: Math.expm1(high) }, (_, below) => line(below + 1, "tick"));
  const steps = Array.from(letters, (letter) => `V${HEIGHT + 97 - letter.charCodeAt(0)}h1`).join("");
  const density = svg("path", { class: "density", d: `M0 ${HEIGHT}${steps}V${HEIGHT}Z` });
  const frame = { viewBox: `0 0 ${bins} ${HEIGHT}`, preserveAspectRatio: "none" };
  return svg("svg", frame, ...ticks, ...(knownZ > 0 ? [line(knownZ, "known")] : []), density);
}

function contentOf(place, rank) {
  const [name, value] = [data.names[place], data.columns[place][rank]];
  if (name === "p(z)") return value && sketch(value, column("Known z")?.[rank]);
  if (name === "Flags") return Object.keys(data.flags).filter((flag) => value & data.flags[flag]).join(" ");
  return data.decimals[place] === null ? String(value) : (value?.toFixed(data.decimals[place]) ?? "");
}

const classOf = (place) => (data.names[place] === "Flags" ? "flags" : data.decimals[place] === null ? "" : "number");

function show(start) {
  const wanted = plain(byId("find").value);
  // A search looks at every row, selected or not, and an exact match comes first.
  const last = byId("selected").checked ? data.selected : Infinity;
  const found = order.filter((rank) => (wanted ? keys[rank].includes(wanted) : rank < last));
  if (wanted) found.sort((a, b) => (keys[b] === wanted) - (keys[a] === wanted));
  first = start;
  const page = found.slice(first, first + PAGE_ROWS);
  table.tBodies[0].replaceChildren();
  for (const rank of page) {
    const row = table.tBodies[0].insertRow();
    for (const place of data.names.keys()) {
      Object.assign(row.insertCell(), { className: classOf(place) }).append(contentOf(place, rank));
    }
  }
  const [from, to, all] = [first + 1, first + page.length, found.length].map((n) => n.toLocaleString("en"));
  byId("shown").textContent = page.length ? `${from} to ${to} of ${all}` : "No such source in this list";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE_ROWS >= found.length;
  table.parentElement.scrollTop = 0;
}

function sortBy(header) {
  const direction = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  const values = data.columns[header.cellIndex];
  const isEmpty = (rank) => values[rank] === null || values[rank] === "";
  const compare = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));
  // Empty cells come last in either direction.
  order.sort((a, b) => (isEmpty(a) || isEmpty(b) ? isEmpty(a) - isEmpty(b) : direction * compare(values[a], values[b])));
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  show(0);
}

for (const [place, name] of data.names.entries()) {
  const header = Object.assign(document.createElement("th"), { className: data.decimals[place] ? "number" : "" });
  const button = Object.assign(document.createElement("button"), { textContent: name, onclick: () => sortBy(header) });
  header.append(name === "p(z)" ? name : button);
  table.tHead.rows[0].append(header);
}
byId("find").oninput = byId("selected").onchange = () => show(0);
byId("previous").onclick = () => show(first - PAGE_ROWS);
byId("next").onclick = () => show(first + PAGE_ROWS);
show(0);
