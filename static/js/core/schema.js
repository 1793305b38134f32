/** Reads the catalogue's schemas, from which every form is made. */

/** @import { Entry, Hints, Schema, Settings } from "./types.js" */
import { exact, parseNumber } from "./numbers.js";

/**
 * @typedef {object} Description
 * @property {string} name
 * @property {string} title
 * @property {string} help
 * @property {"number" | "integer" | "boolean" | "choice" | "string" | "array"} kind
 * @property {boolean} nullable
 * @property {any} fallback The default.
 * @property {string[]} choices
 * @property {string[]} examples
 * @property {[number, number]} items The fewest and the most items of a list.
 * @typedef {Description & Hints} Field
 */

/**
 * The fields of a schema that a form shows, in order.
 *
 * @param {Schema} schema
 * @param {string} [page] The playground that the form is on.
 * @returns {Field[]}
 */
export function fieldsOf(schema, page = "surfaces") {
  return Object.entries(schema.properties)
    .filter(([name, property]) => name !== "type" && !property["x-ui"]?.hidden)
    .filter(([, property]) => page === "networks" || !property["x-ui"]?.networks)
    .map(([name, property]) => {
      const options = property.anyOf ?? [property];
      const core = options.find((option) => option.type !== "null") ?? property;
      return {
        name,
        title: property.title ?? name,
        help: property.description ?? "",
        kind: /** @type {Field["kind"]} */ (core.enum ? "choice" : core.type),
        nullable: options.some((option) => option.type === "null"),
        fallback: property.default ?? null,
        choices: core.enum ?? [],
        examples: property.examples ?? [],
        items: [core.minItems ?? 0, core.maxItems ?? Number.POSITIVE_INFINITY],
        ...property["x-ui"],
      };
    });
}

/**
 * A field's value, which is its default where the settings leave it out.
 *
 * @type {(field: Field, settings: Settings) => any}
 */
export const settingOf = (field, settings) =>
  field.name in settings ? settings[field.name] : field.fallback;

/**
 * The catalogue's entry for a type.
 *
 * @template {Entry} E
 * @param {E[]} entries
 * @param {string} type
 */
export function entryOf(entries, type) {
  const entry = entries.find((candidate) => candidate.type === type);
  if (!entry) throw new RangeError(`this server has nothing of type “${type}”`);
  return entry;
}

/**
 * The text that stands for a value in a field's box.
 *
 * @param {any} value
 * @returns {string}
 */
export function toText(value) {
  if (Array.isArray(value)) return value.map(toText).join(", ");
  return typeof value === "number" ? exact(value) : String(value ?? "");
}

/**
 * The value that typed text stands for. Throws a RangeError that says what is wrong with it.
 * Bounds are the server's to check.
 *
 * @param {Field} field
 * @param {string} text
 */
export function fromText(field, text) {
  if (field.nullable && text.trim() === "") return null;
  if (field.kind === "string") return text;
  if (field.kind === "array")
    return (text.match(/[^\s,;()[\]]+/g) ?? []).map((item) => parseNumber(item));
  const value = parseNumber(text, field.kind === "integer" ? "a whole number" : undefined);
  if (field.kind === "integer" && !Number.isInteger(value)) {
    throw new RangeError("Type a whole number.");
  }
  return value;
}
