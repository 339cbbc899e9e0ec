export const capitalised = (word: string) => word.charAt(0).toUpperCase() + word.slice(1);

export const plural = (count: number, noun: string) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
