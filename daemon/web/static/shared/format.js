// Times in the daemon's zone, and numbers rounded as the commands round them.

import { state } from "./state.js";

const FIELDS = { year: "numeric", month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit", second: "2-digit" };
let clock = {};

function zoned(time) {
  const { zone, utc_offset_s: offset } = state.status;
  if (clock.zone !== zone) {
    const options = { ...FIELDS, hourCycle: "h23", timeZone: zone ?? "UTC", timeZoneName: "short" };
    clock = { zone, format: new Intl.DateTimeFormat("en-GB", options) };
  }
  const parts = clock.format.formatToParts(new Date(time).getTime() + (zone ? 0 : 1000 * offset));
  const { year, month, day, hour, minute, second, timeZoneName } = Object.fromEntries(parts.map((p) => [p.type, p.value]));
  const name = zone ? timeZoneName : `UTC${offset < 0 ? "" : "+"}${offset / 3600}`;
  return { wall: `${year}-${month}-${day} ${hour}:${minute}:${second}`, name };
}

/** As in 2027-01-02 18:00:00. */
export const wall = (time) => zoned(time).wall;
export const zoneOf = (time) => zoned(time).name;

/** With its zone. `exact` adds hundredths of a second. */
export function moment(time, exact = false) {
  const { wall, name } = zoned(time);
  return `${wall}${exact ? new Date(time).toISOString().slice(19, 22) : ""} ${name}`;
}

/** Python rounds an exact half to the even digit, and `toFixed` away from zero. */
export function fixed(number, digits) {
  const isHalf = Math.abs((number * 2 ** (digits + 1)) % 2) === 1;
  return (isHalf ? (2 * Math.round((number * 10 ** digits) / 2)) / 10 ** digits : number).toFixed(digits);
}

export const seconds = (length, digits = 2) => `${fixed(length, digits)} s`;

export function duration(length) {
  if (length < 120) return seconds(length, 1);
  const minutes = Math.floor(length / 60);
  return minutes < 120 ? `${minutes} min ${Math.floor(length % 60)} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** Rounded down: 100% is never shown for less. */
export const watchedShare = (share) => `${Math.floor(share * 1000 + 1e-6) / 10}%`;
export const started = (record) => (record.start ? moment(record.start, true) : `${seconds(record.start_s)} into its recording`);
export const words = (name) => name.replaceAll("_", " ");
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${100 * share}%`; // for styles
