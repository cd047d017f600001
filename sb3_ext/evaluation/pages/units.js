// The agent's units: choosing one on the board or from a list, and showing its decision.

function optionsTable({ options, played }) {
  const hasValues = options.some(([, , value]) => value != null);
  const hasVisits = options.some(([, , , visits]) => visits != null);
  const cells = (tag, name, probability, value, visits) =>
    [name, probability, ...(hasVisits ? [visits] : []), ...(hasValues ? [value] : [])].map((text) =>
      element(tag, {}, text),
    );
  const rows = options.map(([name, probability, value, visits], place) => {
    const percent = `${(100 * probability).toFixed(1)}%`;
    const row = element("tr", {}, ...cells("td", name, percent, numberText(value), numberText(visits)));
    row.style.setProperty("--share", percent);
    if (place === played) {
      row.className = "played";
      row.firstChild.append(" ", element("small", {}, "played"));
    }
    return row;
  });
  const head = element("tr", {}, ...cells("th", "Option", "Policy", "Value", "Visits"));
  return element("table", {}, element("thead", {}, head), element("tbody", {}, ...rows));
}

class Units {
  // `lines` holds each frame's JSON, as record.py writes it.
  constructor(lines, ticks) {
    this.lines = lines;
    this.ticks = ticks;
    this.frame = 0;
    this.selected = null; // a name; the panel follows that unit for as long as it is there
    this.picture = byId("picture");
    this.picture.onclick = (event) => this.select(this.unitAt(event) ?? null);
    this.picture.onpointermove = (event) => (this.picture.style.cursor = this.unitAt(event) ? "pointer" : "");
    // On the list itself and on the press, since during play a button is replaced before it is released.
    byId("deciders").onpointerdown = byId("deciders").onclick = ({ target }) => {
      if (target.matches("button")) this.select(target.textContent);
    };
  }

  read(frame) {
    return JSON.parse(this.lines[frame]);
  }

  // The nearest frame in that direction, 1 or -1, in which the selected unit decides, or else anyone.
  nextDecision(direction) {
    const wanted = ({ unit }) => this.selected === null || unit === this.selected;
    for (let frame = this.frame + direction; frame in this.lines; frame += direction) {
      if (this.read(frame).decisions.some(wanted)) return frame;
    }
    return this.frame;
  }

  unitAt({ clientX, clientY }) {
    const bounds = this.picture.getBoundingClientRect();
    const scale = this.picture.width / bounds.width;
    const x = (clientX - bounds.left) * scale;
    const y = (clientY - bounds.top) * scale;
    const isHit = ([, [left, top, width, height]]) => x >= left && x < left + width && y >= top && y < top + height;
    return this.now.units.findLast(isHit)?.[0];
  }

  names() {
    return [...new Set([...this.now.decisions.map(({ unit }) => unit), ...this.now.units.map(([name]) => name)])];
  }

  select(name) {
    this.selected = name;
    this.show(this.frame);
  }

  selectNext() {
    const names = this.names();
    if (names.length) this.select(names[(names.indexOf(this.shown) + 1) % names.length]);
  }

  show(frame) {
    this.frame = frame;
    this.now = this.read(frame);
    const names = this.names();
    this.shown = names.includes(this.selected) ? this.selected : names[0];
    const [, box, decidedIn = frame] = this.now.units.find(([name]) => name === this.shown) ?? [];
    this.showOutline(box);
    this.showDecision(decidedIn);
    const deciders = this.now.decisions.length > 1 || this.now.units.length > 1 ? this.now.decisions : [];
    const button = ({ unit }) => element("button", { ariaPressed: String(unit === this.shown) }, unit);
    byId("deciders").replaceChildren(...deciders.map(button));
  }

  showOutline(box) {
    const outline = byId("outline");
    outline.hidden = !box;
    if (!box) return;
    const { width, height } = this.picture;
    const percent = (pixels, whole) => `${(100 * pixels) / whole}%`;
    outline.style.left = percent(box[0], width);
    outline.style.top = percent(box[1], height);
    outline.style.width = percent(box[2], width);
    outline.style.height = percent(box[3], height);
  }

  // Of the shown unit, in that frame. It is null for a unit that has not decided yet.
  showDecision(frame) {
    const decisions = frame === null ? [] : this.read(frame).decisions;
    const decision = decisions.find(({ unit }) => unit === this.shown);
    const notes = [];
    if (frame === null) notes.push("has not decided yet");
    else if (frame !== this.frame) notes.push(`last decided in turn ${this.ticks[frame]}`);
    if (decision?.value != null) notes.push(`value ${numberText(decision.value)}`);
    byId("unit").textContent = this.shown ?? "The agent has no decision in this turn";
    byId("when").textContent = notes.join(", ");
    byId("line").textContent = decision?.line ? `Expected line: ${decision.line.join(" > ")}` : "";
    byId("options").replaceChildren(...(decision ? [optionsTable(decision)] : []));
  }
}
