const SVG = "http://www.w3.org/2000/svg";

function shape(parent, tag, attributes) {
  const made = parent.appendChild(document.createElementNS(SVG, tag));
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

export default function ({ data, parentElement }) {
  const content = JSON.stringify(data);
  if (parentElement.content === content) return;
  parentElement.content = content;
  parentElement.querySelector(".picture")?.remove();
  const frame = parentElement.appendChild(Object.assign(document.createElement("div"), { className: `picture ${data.size}` }));
  frame.appendChild(Object.assign(new Image(), { src: data.src, alt: data.name }));
  const marks = shape(frame, "svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" });
  for (const outline of data.outlines ?? []) shape(marks, "polygon", { points: outline.join(" ") });
  data.support?.forEach((row, y, { length }) => row.forEach((level, x) => {
    const side = 1 / length;
    shape(marks, "rect", { x: x * side, y: y * side, width: side, height: side, opacity: 0.7 * (1 - level) });
  }));
}
