export default function ({ data, parentElement }) {
  const image = parentElement.querySelector("img") ?? parentElement.appendChild(new Image());
  Object.assign(image, { src: data.src, alt: data.name });
  image.style.cssText = "display: block; width: 100%; height: min(56vh, 70vw); object-fit: contain";
}
