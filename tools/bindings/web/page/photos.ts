/** A photo is kept as a canvas, which is also its thumbnail. */
export type Photo = HTMLCanvasElement;

/** Photos shrink until their shorter side is this long, so that hundreds fit in memory. */
const KEPT_SIDE = 256;

function blankPhoto(width: number, height: number, title: string): [Photo, CanvasRenderingContext2D] {
  const photo = Object.assign(document.createElement("canvas"), { width, height, title, className: "photo" });
  return [photo, photo.getContext("2d", { willReadFrequently: true }) as CanvasRenderingContext2D];
}

export async function readPhoto(file: File): Promise<Photo> {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error(`“${file.name}” is not an image that this browser can read. JPEG and PNG files work.`);
  });
  const scale = Math.min(1, KEPT_SIDE / Math.min(bitmap.width, bitmap.height));
  const [photo, pen] = blankPhoto(Math.round(bitmap.width * scale), Math.round(bitmap.height * scale), file.name);
  pen.imageSmoothingQuality = "high";
  pen.drawImage(bitmap, 0, 0, photo.width, photo.height);
  bitmap.close();
  return photo;
}

export function pixelsOf(photo: Photo): ImageData {
  return (photo.getContext("2d") as CanvasRenderingContext2D).getImageData(0, 0, photo.width, photo.height);
}

/** For each shape, how far its corners lie from its centre. */
export const SAMPLE_SHAPES: Record<string, number[]> = {
  Circles: Array(40).fill(0.9),
  Triangles: [1.1, 1.1, 1.1],
  Stars: Array(5).fill([1.15, 0.42]).flat(),
};

export function drawSample(name: string, corners: number[]): Photo {
  const side = 96;
  const between = (low: number, high: number) => low + Math.random() * (high - low);
  const [photo, pen] = blankPhoto(side, side, name);
  const hue = between(0, 360);
  pen.fillStyle = `hsl(${hue} 35% 16%)`;
  pen.fillRect(0, 0, side, side);
  pen.translate(side * between(0.46, 0.54), side * between(0.46, 0.54));
  pen.rotate(between(-0.5, 0.5));
  const radius = side * between(0.3, 0.4);
  for (const reach of corners) {
    pen.lineTo(0, -radius * reach);
    pen.rotate((2 * Math.PI) / corners.length);
  }
  pen.fillStyle = `hsl(${hue} 80% 74%)`;
  pen.fill();
  return photo;
}
