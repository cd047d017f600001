// Draws any picture of a match from the tiles that film.py has cut.

class Film {
  constructor(canvas, { width, height, tileSide }, tiles, changes) {
    Object.assign(canvas, { width, height });
    this.context = canvas.getContext("2d");
    this.tileSide = tileSide;
    this.tiles = new Uint8Array(tiles);
    this.nColumns = Math.ceil(width / tileSide);
    const nRows = Math.ceil(height / tileSide);
    this.image = new ImageData(this.nColumns * tileSide, nRows * tileSide);
    this.image.data.fill(255);
    this.shown = new Uint32Array(this.nColumns * nRows);

    // A zero stands for the tile of the picture before. With those filled in, no picture depends on another.
    this.numbers = new Uint32Array(changes);
    for (let at = this.shown.length; at < this.numbers.length; at++) {
      this.numbers[at] ||= this.numbers[at - this.shown.length];
    }
  }

  copyTile(number, place) {
    const { tiles, tileSide } = this;
    const { data, width } = this.image;
    const top = Math.floor(place / this.nColumns) * tileSide;
    const left = (place % this.nColumns) * tileSide;
    let from = (number - 1) * tileSide * tileSide * 3;
    for (let y = top; y < top + tileSide; y++) {
      let to = (y * width + left) * 4;
      for (let x = 0; x < tileSide; x++, from += 3, to += 4) {
        data[to] = tiles[from];
        data[to + 1] = tiles[from + 1];
        data[to + 2] = tiles[from + 2];
      }
    }
  }

  show(frame) {
    const first = frame * this.shown.length;
    for (let place = 0; place < this.shown.length; place++) {
      const number = this.numbers[first + place];
      if (number !== this.shown[place]) this.copyTile(number, place);
      this.shown[place] = number;
    }
    this.context.putImageData(this.image, 0, 0);
  }
}
