import type { Images } from "../src/index.js";
import { find, fromTemplate, onFiles, reportingTo } from "./dom.js";
import { type Photo, pixelsOf, readPhoto } from "./photos.js";

/** Of a class's photos, every fifth is held out, to tell how well the model does on new ones. */
const HELD_OUT_EVERY = 5;

const cards = () => [...find("#classes").children] as HTMLElement[];
const photosOf = (card: HTMLElement) => [...card.querySelectorAll("canvas")];
const nameOf = (card: HTMLElement) => find<HTMLInputElement>(".name", card).value.trim().normalize();

function addPhotos(card: HTMLElement, photos: Photo[]): void {
  find(".photos", card).append(...photos);
  const count = photosOf(card).length;
  find(".tally", card).textContent = count === 1 ? "1 photo" : `${count} photos`;
}

export function addClass(name = `Class ${cards().length + 1}`, photos: Photo[] = []): void {
  const card = fromTemplate("#class");
  find<HTMLInputElement>(".name", card).value = name;
  find(".remove", card).onclick = () => card.remove();
  onFiles(card, (files) =>
    reportingTo("#classes-problem", async () => {
      const problems: string[] = [];
      for (const file of files) {
        await readPhoto(file).then(
          (photo) => addPhotos(card, [photo]),
          (error: Error) => problems.push(error.message),
        );
      }
      if (problems.length > 0) throw new Error(problems.join("\n"));
    }),
  );
  addPhotos(card, photos);
  find("#classes").append(card);
}

export function removeEmptyClasses(): void {
  for (const card of cards()) if (photosOf(card).length === 0) card.remove();
}

/** The photos to train on, and those that are held out. */
export function gatherPhotos(): [Images, Images] {
  const classNames = cards().map(nameOf);
  if (classNames.length < 2) throw new Error("Training needs two classes or more.");
  const [training, heldOut] = [0, 1].map(() => ({ images: [] as ImageData[], labels: [] as number[], classNames }));
  for (const [label, card] of cards().entries()) {
    const name = nameOf(card);
    if (name === "") throw new Error(`Class ${label + 1} needs a name.`);
    if (classNames.indexOf(name) < label) throw new Error(`Two classes are named “${name}”.`);
    if (photosOf(card).length === 0) throw new Error(`“${name}” has no photos. Add some, or remove the class.`);
    for (const [place, photo] of photosOf(card).entries()) {
      const part = (place + 1) % HELD_OUT_EVERY === 0 ? heldOut : training;
      part.images.push(pixelsOf(photo));
      part.labels.push(label);
    }
  }
  return [training, heldOut];
}
