// Unpacks the match, and keeps the board, the charts and the units at one frame.

const BOARD_HEIGHT = 576; // at most; that of our own games' pictures
const NO_VALUE = "This agent has no critic, and so no value. Falls are those of its own rewards and statistics.";

async function unpack(name) {
  const text = atob(byId(`packed-${name}`).textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")));
}

class Player {
  constructor({ ticks, fps }) {
    this.ticks = ticks;
    this.fps = fps;
    this.views = []; // each has `show(frame)`
    this.frame = 0;
    this.animation = null;
    byId("scrubber").max = ticks.length - 1;
    byId("scrubber").oninput = ({ target }) => this.seek(target.valueAsNumber);
    byId("back").onclick = () => this.seek(this.frame - 1);
    byId("forward").onclick = () => this.seek(this.frame + 1);
    byId("play").onclick = () => this.toggle();
  }

  get isAtEnd() {
    return this.frame === this.ticks.length - 1;
  }

  show(frame) {
    this.frame = Math.max(0, Math.min(frame, this.ticks.length - 1));
    byId("scrubber").value = this.frame;
    byId("turn").textContent = `Turn ${this.ticks[this.frame]} of ${this.ticks.at(-1)}`;
    for (const view of this.views) view.show(this.frame);
  }

  seek(frame) {
    this.pause();
    this.show(frame);
  }

  pause() {
    cancelAnimationFrame(this.animation);
    this.animation = null;
    byId("play").textContent = "Play";
  }

  play() {
    if (this.isAtEnd) this.show(0);
    byId("play").textContent = "Pause";
    let position = this.frame;
    let before = null;
    const advance = (now) => {
      const seconds = Math.min((now - (before ?? now)) / 1000, 0.25); // a hidden tab gets no animation frames
      before = now;
      position += seconds * this.fps * byId("speed").value;
      if (Math.floor(position) > this.frame) this.show(Math.floor(position));
      if (this.isAtEnd) this.pause();
      else this.animation = requestAnimationFrame(advance);
    };
    this.animation = requestAnimationFrame(advance);
  }

  toggle() {
    if (this.animation === null) this.play();
    else this.pause();
  }
}

function addCharts({ charts, falls, ticks }, player) {
  const seek = (frame) => player.seek(frame);
  const made = (group) =>
    Object.entries(charts[group]).map(([title, lines]) => {
      const isHere = ([, , name]) => (name === undefined ? group === "value" : name === title || name in lines);
      const marks = falls.filter(isHere).map(([frame]) => frame);
      const chart = new Chart(title, lines, seek, marks);
      player.views.push(chart);
      return chart.root;
    });
  const [value] = made("value");
  byId("value").prepend(value ?? element("p", { className: "note" }, NO_VALUE));
  const rewards = made("rewards");
  for (const chart of rewards) chart.classList.add("wide");
  byId("figures").append(...rewards, ...made("stats"));

  const button = ([frame, fall, name = ""]) =>
    element("button", { onclick: () => seek(frame) }, `turn ${ticks[frame]}: ${numberText(-fall)} ${name}`.trim());
  if (falls.length) byId("falls").append(element("small", {}, "Largest falls"), ...falls.map(button));
}

function addKeys(player, units, falls) {
  const marks = falls.map(([frame]) => frame).sort((first, second) => first - second);
  const commands = {
    " ": () => player.toggle(),
    arrowleft: ({ shiftKey }) => player.seek(player.frame - (shiftKey ? 10 : 1)),
    arrowright: ({ shiftKey }) => player.seek(player.frame + (shiftKey ? 10 : 1)),
    home: () => player.seek(0),
    end: () => player.seek(Infinity),
    "[": () => player.seek(units.nextDecision(-1)),
    "]": () => player.seek(units.nextDecision(1)),
    f: () => player.seek(marks.find((frame) => frame > player.frame) ?? marks[0] ?? player.frame),
    u: () => units.selectNext(),
  };
  document.onkeydown = (event) => {
    const command = commands[event.key.toLowerCase()];
    const isBrowsers = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
    if (!command || isBrowsers) return;
    event.preventDefault(); // or a button or the scrubber that has the focus would act as well
    command(event);
  };
}

async function start() {
  const summary = await (await unpack("summary")).json();
  const frames = (await (await unpack("frames")).text()).split("\n");
  const tiles = await (await unpack("tiles")).arrayBuffer();
  const changes = await (await unpack("changes")).arrayBuffer();
  document.title = byId("title").textContent = summary.title;
  byId("subtitle").textContent = summary.subtitle;
  const { width, height } = summary.picture;
  byId("board").style.maxWidth = `${(BOARD_HEIGHT * width) / height}px`;
  byId("picture").classList.toggle("small", 2 * Math.max(width, height) <= BOARD_HEIGHT);

  const player = new Player(summary);
  const units = new Units(frames, summary.ticks);
  player.views.push(new Film(byId("picture"), summary.picture, tiles, changes), units);
  addCharts(summary, player);
  addKeys(player, units, summary.falls);
  player.show(0);
  byId("match").hidden = false;
}

start().catch((error) => (byId("subtitle").textContent = `This browser cannot show the match: ${error}`));
