// Making elements. A string always becomes a text node, never markup.

const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function svgElement(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

const smallNumbers = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const largeNumbers = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

function numberText(number) {
  if (number === null || number === undefined) return "";
  if (Math.abs(number) < 1e-4) return number ? number.toExponential(0) : "0";
  return (Math.abs(number) < 1000 ? smallNumbers : largeNumbers).format(number);
}
