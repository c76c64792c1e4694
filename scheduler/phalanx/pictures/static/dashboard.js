const USUAL_LABELS = ["nvidia.com/gpu.clique", "topology.kubernetes.io/zone", "node.kubernetes.io/instance-type"];
const RETRY_SECONDS = 10;
const byName = new Intl.Collator("en", { numeric: true }).compare;
const moment = new Intl.DateTimeFormat("en-GB", { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
const nodeOfCell = new WeakMap();
const working = (text) => make("span.quiet.working", text);
let cluster;

function amount(resource, value) {
  if (resource === "cpu") return value % 1000 && value < 10_000 ? `${value}m` : number(value / 1000);
  if (!/^(memory|ephemeral-storage|hugepages-.*)$/.test(resource)) return number(value);
  const power = Math.min(Math.floor(Math.log2(value || 1) / 10), 5);
  return number(value / 1024 ** power) + ["", "Ki", "Mi", "Gi", "Ti", "Pi"][power];
}

function useOf(nodes, resource) {
  const index = cluster.resources.indexOf(resource);
  const used = sum(nodes, (node) => node.requested[index] ?? 0);
  const offered = sum(nodes, (node) => node.allocatable[index] ?? 0);
  const share = used / (offered || 1);
  const text = `${amount(resource, used)} of ${amount(resource, offered)}`;
  // Only none is 0% and only all is 100%, however large the cluster.
  const percent = share > 0 && share < 1 ? Math.min(Math.max(Math.round(100 * share), 1), 99) : Math.round(100 * share);
  return { offered, text, percent: `${percent}%` };
}

function showTiles() {
  const tile = (title, figure, detail) => make("section", make("h3", title), make("b", figure), make("span.quiet", detail));
  const closed = cluster.nodes.filter((node) => node.closed).length;
  byId("tiles").replaceChildren(
    tile("Nodes", number(cluster.nodes.length), `${number(closed)} closed`),
    ...cluster.resources.slice(0, 4).map((resource) => {
      const use = useOf(cluster.nodes, resource);
      return tile(`${resource} requested`, use.percent, use.text);
    }),
    cluster.waiting
      ? tile("Waiting", counted(cluster.waitingGangs, "gang"), counted(cluster.waitingPods, "pod"))
      : tile("Waiting", "…", working("Trying the queue")),
  );
}

function heatOf(node, index) {
  const share = node.requested[index] / node.allocatable[index];
  if (node.closed) return "closed";
  if (!node.allocatable[index]) return "lacking";
  return share === 0 ? "idle" : share >= 1 ? "full" : `heat-${Math.floor(share * 4)}`;
}

function showNodes(resource, key) {
  const index = cluster.resources.indexOf(resource);
  const groups = Map.groupBy(cluster.nodes, (node) => {
    const label = node.labels.find((place) => cluster.labels[place][0] === key);
    return !key ? "all nodes" : label === undefined ? "(no such label)" : cluster.labels[label][1] || "(empty)";
  });
  const cards = [...groups.keys()].sort(byName).map((value) => {
    const nodes = groups.get(value);
    const cells = nodes.map((node) => {
      const cell = make(`i.${heatOf(node, index)}`);
      nodeOfCell.set(cell, node);
      return cell;
    });
    const use = useOf(nodes, resource);
    const title = make("h3", make("span", value), make("span.quiet", use.offered ? use.percent : ""));
    title.title = `${value}: ${counted(nodes.length, "node")}, ${use.text} requested`;
    return make("div.group", title, make("div.cells", cells));
  });
  const count = cluster.nodes.length;
  const size = count > 2000 ? 6 : count > 500 ? 11 : count > 50 ? 18 : 32;
  const across = Math.ceil(Math.sqrt((2 * count) / (groups.size || 1)));
  byId("nodes").style.setProperty("--cell", `${size}px`);
  byId("nodes").style.setProperty("--group", `${Math.max(across * (size + 2), 120)}px`);
  byId("nodes").replaceChildren(make("div.groups", count ? cards : make("p.quiet", "There are no nodes.")));
}

function showTip(event) {
  const node = nodeOfCell.get(event.target);
  const tip = byId("tip");
  tip.hidden = !node;
  if (!node) return;
  const offered = cluster.resources.filter((_, index) => node.allocatable[index]);
  const lines = [...offered.map((name) => `${name}: ${useOf([node], name).text}`), counted(node.pods, "pod"), node.closed];
  tip.replaceChildren(make("b", node.name), ...lines.map((line) => make("div", line)));
  tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8)}px`;
}

function showBlocks(chosen) {
  const resource = Object.hasOwn(cluster.blocks, chosen) ? chosen : Object.keys(cluster.blocks)[0];
  byId("blocks-section").hidden = !resource;
  if (!resource) return;
  const blocks = Object.entries(cluster.blocks[resource]);
  const free = sum(blocks, ([size, nodes]) => size * nodes);
  byId("blocks-title").textContent = `${number(free)} free ${resource}, by block size`;
  const bars = {
    type: "bar",
    x: blocks.map(([size]) => size),
    y: blocks.map(([size, nodes]) => size * nodes),
    text: blocks.map(([, nodes]) => `×${number(nodes)}`),
    hovertext: blocks.map(([size, nodes]) => `${counted(nodes, "node")} with ${size} free`),
    hoverinfo: "text",
    textposition: "outside",
    cliponaxis: false,
    constraintext: "none",
    textfont: { size: 11 },
    marker: { color: colour("free") },
  };
  chart("blocks", [bars], {
    height: 220,
    margin: { l: 10, r: 10, t: 20, b: 10 },
    xaxis: axis({ type: "category", showgrid: false, fixedrange: true, title: { text: "free on one node" }, visible: free > 0 }),
    yaxis: axis({ fixedrange: true, title: { text: "free in all" }, visible: free > 0 }),
  });
}

function quotaBar(quota, resource) {
  const [used, least, most] = [quota.used[resource], quota.min[resource] ?? 0, quota.max[resource]];
  const part = (kind, property, value) => {
    const element = make(`i.${kind}`);
    element.style[property] = `${(100 * value) / (Math.max(used, least, most ?? 0) || 1)}%`;
    return element;
  };
  const terms = `min ${amount(resource, least)}, ${most === undefined ? "no max" : `max ${amount(resource, most)}`}`;
  const own = Math.min(used, least);
  return [
    make("div.terms", make("span", `${amount(resource, used)} ${resource}`), make("span.quiet", terms)),
    make("div.bar", part("own", "width", own), part("borrowed", "width", used - own), part("mark", "left", least)),
  ];
}

function showQuotas() {
  const quotas = cluster.quotas.map((quota) => {
    const bars = Object.keys(quota.used).flatMap((resource) => quotaBar(quota, resource));
    return make("div.quota", make("h3", quota.namespace), quota.defect ? `It admits nothing: ${quota.defect}` : bars);
  });
  byId("quotas").replaceChildren(make("div", quotas.length ? quotas : make("p.quiet", "No ElasticQuota is in force.")));
}

function showWaiting(resource) {
  if (!cluster.waiting) return byId("waiting").replaceChildren(working("Trying the queue"));
  const rows = cluster.waiting.map((each) => {
    const others = each.isGang || each.pods === 1 ? "" : ` and ${number(each.pods - 1)} more`;
    const link = make("button.link", each.subject.replace(/^pod\//, ""));
    link.onclick = () => explain(each.subject);
    const badge = make(["Fits", "Preempts"].includes(each.reason) ? "span.badge.good" : "span.badge", each.reason);
    return [
      [link, others],
      number(each.pods),
      amount(resource, each.requests[resource] ?? 0),
      each.since ? moment.format(each.since * 1000) : "",
      make("div.reason", badge, " ", each.message),
    ];
  });
  byId("waiting").replaceChildren(
    rows.length ? table(["gang or pod", "pods", resource, "since", "why"], rows) : make("p.quiet", "Nothing waits."),
    cluster.waitingLeftOut ? make("p.quiet", `… and ${number(cluster.waitingLeftOut)} more`) : "",
  );
}

async function ask(route) {
  const response = await fetch(route).catch(() => Promise.reject(new Error("phalanx dashboard does not answer")));
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function explain(subject) {
  byId("subject").textContent = subject;
  byId("explanation").replaceChildren(working("Looking for what would start it"));
  byId("explain").showModal();
  const parts = await ask(`explain?${new URLSearchParams({ subject })}`).catch((error) => [error.message]);
  if (byId("subject").textContent !== subject) return;
  byId("explanation").replaceChildren(...parts.map((part) => (part.rows ? table(part.headers, part.rows) : make("p", part))));
}

function show() {
  const resource = byId("resource").value;
  showTiles();
  showNodes(resource, byId("label").value);
  showBlocks(resource);
  showQuotas();
  showWaiting(resource);
  showNotes(cluster.notes);
}

function take(state) {
  cluster = state.overview;
  cluster.nodes.sort((a, b) => byName(a.name, b.name));
  const keys = [...new Set(cluster.labels.map(([key]) => key))].sort(byName);
  offer(byId("resource"), cluster.resources);
  offer(byId("label"), ["", ...keys], USUAL_LABELS.find((key) => keys.includes(key)));
  const time = new Date(state.readAt * 1000).toLocaleTimeString("en-GB");
  byId("status").textContent = state.refreshIn === null ? "Snapshot" : `Live, read at ${time}`;
  show();
}

async function refresh() {
  byId("status").classList.add("working");
  const state = await ask("state").catch((error) => ({ problem: error.message, refreshIn: RETRY_SECONDS }));
  byId("status").classList.remove("working");
  byId("problem").hidden = !state.problem;
  byId("problem").textContent = `This picture is out of date: ${state.problem}`;
  // A hidden tab gets no frames, so it costs the API server nothing.
  if (state.refreshIn !== null) setTimeout(() => requestAnimationFrame(refresh), 1000 * state.refreshIn + 100);
  if (state.overview) take(state);
}

byId("resource").onchange = byId("label").onchange = show;
byId("close").onclick = () => byId("explain").close();
document.onmouseover = showTip;
// What is known already comes at once, while `state` waits for the queue or for a new reading.
ask("latest").then(take).finally(refresh);
