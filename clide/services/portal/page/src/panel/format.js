// Formats counts, sizes and durations for display.

const TIME_UNITS = [
  { suffix: "d", size: 86400 },
  { suffix: "h", size: 3600 },
];
const MINUTE_UNIT = { suffix: "m", size: 60 };
const BYTE_UNITS = [
  { suffix: "TB", size: 1e12 },
  { suffix: "GB", size: 1e9 },
  { suffix: "MB", size: 1e6 },
  { suffix: "kB", size: 1e3 },
];
const BYTE_UNIT = { suffix: "B", size: 1 };

/** @param {number} seconds */
export function formatDuration(seconds) {
  const unit = TIME_UNITS.find(({ size }) => seconds >= 2 * size) ?? MINUTE_UNIT;
  return `${Math.round(seconds / unit.size)}${unit.suffix}`;
}

/** @param {number} seconds */
export function formatAge(seconds) {
  return seconds < 60 ? "just now" : `${formatDuration(seconds)} ago`;
}

/** @param {number} seconds */
export function formatTimeRemaining(seconds) {
  return seconds < 60 ? "<1m left" : `${formatDuration(seconds)} left`;
}

/** @param {number} byteCount */
export function formatBytes(byteCount) {
  // From 0.9995 of a unit, the next smaller unit would round to 1000.
  const unit = BYTE_UNITS.find(({ size }) => byteCount >= size * 0.9995) ?? BYTE_UNIT;
  return `${Number((byteCount / unit.size).toPrecision(3))}\u00a0${unit.suffix}`;
}

/**
 * @param {number} count
 * @param {string} noun In the singular.
 */
export function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {(string | false | 0 | null)[]} parts Falsy parts are omitted. */
export function joinMetadata(...parts) {
  return parts.filter(Boolean).join(" · ");
}

/** @param {number[]} numbers */
export function sumNumbers(numbers) {
  return numbers.reduce((total, number) => total + number, 0);
}
