// Files on the user's own computer, which need not be the kernel's.
import type { Shared } from "./context";
import type { Point } from "./protocol";
import { make, save } from "./small/dom";

const LONGEST_SIDE = 768; // pixels
const GRAIN = 16; // sides are multiples of this, so that an image splits evenly
const LARGEST_TEXT = 4 * 2 ** 20; // Jupyter drops the connection at a message of 10 MiB

export async function download({ send }: Shared, what: string) {
  const { answer } = await send<{ file: string; text: string }>({ do: "download", what });
  if (answer) save(answer.file, [answer.text]);
}

export async function open({ send, say }: Shared, script: boolean) {
  const file = await chosen(script ? ".py" : ".json");
  if (file.size > LARGEST_TEXT) say(`${file.name} is over 4 MiB. Open it from Python.`);
  else send({ do: "open", file: file.name, text: await file.text(), script });
}

export async function feedImage({ send, say }: Shared, tensor: string) {
  const file = await chosen("image/*");
  const image = await createImageBitmap(file).catch(() => null);
  if (!image) return say(`${file.name} is not an image that this browser can read.`);
  const scale = Math.min(LONGEST_SIDE / Math.max(image.width, image.height), 1);
  const side = (pixels: number) => Math.max(Math.round((pixels * scale) / GRAIN), 1) * GRAIN;
  const size: Point = [side(image.height), side(image.width)];
  send({ do: "picture", tensor, file: file.name, size, pixels: await asBase64(rgb(image, size)) });
}

function chosen(accept: string) {
  return new Promise<File>((resolve) => {
    const input = make("input", { type: "file", accept });
    input.onchange = () => resolve(input.files![0]!);
    input.click();
  });
}

/** On white, where it is clear. */
function rgb(image: ImageBitmap, [rows, columns]: Point) {
  const sheet = new OffscreenCanvas(columns, rows).getContext("2d")!;
  sheet.fillStyle = "white";
  sheet.imageSmoothingQuality = "high";
  sheet.fillRect(0, 0, columns, rows);
  sheet.drawImage(image, 0, 0, columns, rows);
  return sheet.getImageData(0, 0, columns, rows).data.filter((_, at) => at % 4 < 3);
}

function asBase64(bytes: BlobPart) {
  return new Promise<string>((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve((reader.result as string).split(",")[1]!);
    reader.readAsDataURL(new Blob([bytes]));
  });
}
