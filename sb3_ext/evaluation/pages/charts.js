// A line chart over a match's frames, with a cursor that follows the board and moves it.

const COLOURS = ["#6cb2ff", "#ffa552", "#6fd9a0", "#e78ae0", "#f0e26a", "#62dbe6", "#b39dff", "#ff8c8c", "#c2c7d1"];

function rangeOf(lines) {
  const figures = lines.flat().filter((figure) => figure !== null);
  const low = figures.reduce((least, figure) => Math.min(least, figure), Infinity);
  const high = figures.reduce((most, figure) => Math.max(most, figure), -Infinity);
  return figures.length ? [low, high] : [0, 0];
}

// A frame without a figure of its own, in which the agent did not decide, reads as the latest that has one.
function carriedOn(figures) {
  let latest = null;
  return figures.map((figure) => (latest = figure ?? latest));
}

class Chart {
  // `lines` has a figure or null for each frame, by name. `marks` are frames.
  constructor(title, lines, seek, marks = []) {
    const series = Object.values(lines);
    this.lastFrame = Math.max(series[0].length - 1, 1);
    this.readings = series.map(carriedOn);
    this.readouts = series.map(() => element("b"));
    this.cursor = element("div", { className: "cursor" });

    const [low, high] = rangeOf(series);
    const plot = element(
      "div",
      { className: "plot" },
      this.drawing(series, marks, low, high),
      element("small", { className: "high" }, numberText(high)),
      element("small", { className: "low" }, numberText(low)),
      this.cursor,
    );
    this.follow(plot, seek);
    const legend = Object.keys(lines).map((name, line) => {
      const entry = element("span", {}, `${name} `, this.readouts[line]);
      entry.style.color = COLOURS[line % COLOURS.length];
      return entry;
    });
    const caption = element("figcaption", {}, element("h2", {}, title));
    caption.append(element("div", { className: "legend" }, ...legend));
    this.root = element("figure", { className: "chart" }, caption, plot);
  }

  drawing(series, marks, low, high) {
    const depth = (figure) => (high > low ? (100 * (high - figure)) / (high - low) : 50).toFixed(2);
    const svg = svgElement("svg", { viewBox: `0 0 ${this.lastFrame} 100`, preserveAspectRatio: "none" });
    if (low < 0 && high > 0) svg.append(svgElement("path", { class: "zero", d: `M0 ${depth(0)}H${this.lastFrame}` }));
    for (const frame of marks) svg.append(svgElement("path", { class: "fall", d: `M${frame} 0V100` }));
    const paths = series.map((figures, line) => {
      const points = figures.flatMap((figure, frame) => (figure === null ? [] : `${frame} ${depth(figure)}`));
      const d = points.length ? `M${points.join("L")}h0` : ""; // "h0" makes a dot of a single point
      return svgElement("path", { d, stroke: COLOURS[line % COLOURS.length] });
    });
    svg.append(...paths.reverse()); // the first is on top
    return svg;
  }

  follow(plot, seek) {
    const seekTo = (event) => {
      const { left, width } = plot.getBoundingClientRect();
      seek(Math.round(((event.clientX - left) / width) * this.lastFrame));
    };
    plot.onpointerdown = (event) => {
      plot.setPointerCapture(event.pointerId);
      seekTo(event);
    };
    plot.onpointermove = (event) => {
      if (plot.hasPointerCapture(event.pointerId)) seekTo(event);
    };
  }

  show(frame) {
    this.cursor.style.left = `${(100 * frame) / this.lastFrame}%`;
    this.readouts.forEach((readout, line) => (readout.textContent = numberText(this.readings[line][frame])));
  }
}
