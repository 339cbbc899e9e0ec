export const capitalised = (word: string) => word.charAt(0).toUpperCase() + word.slice(1);

export const grouped = (number: number) => Math.floor(number).toLocaleString("en");

export const plural = (count: number, noun: string) =>
  `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;
