export const clamp = (value: number, least: number, most: number) =>
  Math.min(Math.max(value, least), most);
