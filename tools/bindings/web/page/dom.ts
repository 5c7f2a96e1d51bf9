// Names of classes and files reach the page through `textContent` and `value` alone, and so stay text.

export function find<T extends HTMLElement = HTMLElement>(selector: string, within: ParentNode = document): T {
  return within.querySelector(selector) as T;
}

export function fromTemplate(selector: string): HTMLElement {
  return find<HTMLTemplateElement>(selector).content.firstElementChild?.cloneNode(true) as HTMLElement;
}

/** Runs `work`, and shows why it failed in the element that `selector` finds. */
export async function reportingTo(selector: string, work: () => Promise<void>): Promise<void> {
  find(selector).textContent = "";
  try {
    await work();
  } catch (error) {
    find(selector).textContent = (error as Error).message;
  }
}

/** Hears of the files that are dropped on `zone`, or picked with its file input. */
export function onFiles(zone: HTMLElement, take: (files: [File, ...File[]]) => void): void {
  const input = find<HTMLInputElement>("[type=file]", zone);
  const offer = ([first, ...others]: Iterable<File>) => {
    if (first && !input.matches(":disabled")) take([first, ...others]);
  };
  input.onchange = () => {
    offer(input.files ?? []);
    input.value = ""; // so that the same file can be picked again
  };
  zone.ondragover = () => zone.classList.add("dragged");
  zone.ondragleave = () => zone.classList.remove("dragged");
  zone.ondrop = (event) => {
    zone.classList.remove("dragged");
    offer(event.dataTransfer?.files ?? []);
  };
}
