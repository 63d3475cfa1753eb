// Numbers and names as text. The units are those of the terminal's summary.

// The report's thresholds; see report.h and docs/report.md.
const COLLAPSED_DB = 3;
const WEAK_DB = 10;
const IDENTICAL_DB = 200;

const ABSENT = "–";

/** Spells out control characters and direction marks, with which a name could pass for another. */
function visible(text) {
  return text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (mark) => `\\u{${mark.codePointAt(0).toString(16)}}`);
}

/** Cuts the middle out of a long name. */
function shortened(name, most = 160) {
  const letters = [...name];
  if (letters.length <= most) return name;
  return `${letters.slice(0, most / 3).join("")}…${letters.slice((-2 * most) / 3).join("")}`;
}

// JSON holds a number that is not finite as null.
function numberText(value, digits = 4) {
  if (value == null) return ABSENT;
  const rounded = Number(value.toPrecision(digits));
  const isExtreme = rounded !== 0 && (Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e6);
  return isExtreme ? rounded.toExponential() : String(rounded);
}

function countText(count) {
  return count.toLocaleString("en-US");
}

function counted(count, noun) {
  return `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;
}

function percentText(percent) {
  return percent == null ? ABSENT : `${percent.toFixed(1)}%`;
}

function snrText(db) {
  if (db == null) return ABSENT;
  if (Math.abs(db) >= IDENTICAL_DB) return db > 0 ? "identical" : "not finite";
  return `${db.toFixed(1)} dB`;
}

function snrTone(db) {
  return db < COLLAPSED_DB ? "bad" : db < WEAK_DB ? "warn" : "accent";
}

function sizeText(bytes) {
  if (bytes >= 1e9) return `${(bytes / 1e9).toFixed(2)} GB`;
  if (bytes >= 1e6) return `${(bytes / 1e6).toFixed(1)} MB`;
  return bytes >= 1e3 ? `${(bytes / 1e3).toFixed(1)} kB` : `${bytes} B`;
}

function timeText(ms) {
  return `${ms.toFixed(ms >= 10 ? 1 : ms >= 1 ? 2 : 3)} ms`;
}

/** The parts that are there, on one line. */
function joined(...parts) {
  return parts.filter(Boolean).join(" · ");
}
