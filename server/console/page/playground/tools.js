// Tools as any of the dialects or MCP lists them, and the slips in them that the server lets pass.

import { isObject, membersOf, writeJson } from "../lib/json.js";

const words = (text) => new Set(text.split(/\s+/));
const TYPES = words("object array string number integer boolean null");
const SCHEMA_FIELDS = ["parameters", "input_schema", "inputSchema"];
const OWN_FIELDS = words("type function custom name description strict format");
// These are meant for a client or for another server.
const SPARE_FIELDS = words(`title annotations outputSchema output_schema icons execution _meta
  cache_control defer_loading allowed_callers input_examples eager_input_streaming`);
const HOLD_SCHEMAS = words(`items prefixItems additionalItems unevaluatedItems contains not if then
  else allOf anyOf oneOf additionalProperties unevaluatedProperties propertyNames contentSchema`);
const NAME_SCHEMAS = words("properties patternProperties dependentSchemas $defs definitions");
const KEYWORDS = words(`type enum const required title description default examples example format
  pattern minLength maxLength minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems
  maxItems uniqueItems minContains maxContains minProperties maxProperties dependentRequired
  dependencies deprecated readOnly writeOnly nullable discriminator contentEncoding contentMediaType`);

// So a server's credentials are neither sent nor copied from here.
export const NO_MCP =
  "The playground speaks Chat Completions, which has no MCP servers. Paste a server's tools instead.";

/** Pairs of a tool and its path. */
function listed(given) {
  const path = given?.result?.tools ? ["result", "tools"] : given?.tools ? ["tools"] : [];
  const tools = path.reduce((holder, name) => holder[name], given);
  return each(tools, path);
}

const each = (value, path) =>
  Array.isArray(value) ? value.map((item, at) => [item, [...path, at]]) : [[value, path]];

const isServed = ({ type }) => !type || type === "function" || type === "custom";

/** In the form of Chat Completions. An error has the `path` of what is wrong. */
export function chatTools(given) {
  return listed(given).map(([tool, path], at) => {
    const fault = (cause) => Object.assign(new Error(`Tool ${at + 1} ${cause}.`), { path });
    if (!isObject(tool)) throw fault("is not a JSON object");
    if (tool.type === "mcp") throw Object.assign(new Error(NO_MCP), { path });
    if (!isServed(tool)) return tool;
    if (typeof (tool.function ?? tool.custom ?? tool).name !== "string") throw fault("has no name");
    if (tool.function || tool.custom) return tool;
    const { type, format, parameters, input_schema, inputSchema, ...rest } = tool;
    const schema = parameters ?? input_schema ?? inputSchema;
    const fields = Object.fromEntries(
      Object.entries(rest).filter(([name]) => !SPARE_FIELDS.has(name)),
    );
    if (type !== "custom" || schema)
      return { type: "function", function: { ...fields, parameters: schema } };
    const grammar = format?.type === "grammar" ? { type: "grammar", grammar: format } : undefined;
    return { type, custom: { ...fields, format: grammar } };
  });
}

/** Each has a `message` and a `path`. */
export function* slipsIn(given) {
  for (const [tool, path] of listed(given)) {
    if (isServed(tool)) yield* slipsInTool(tool, path, !tool.function);
    else {
      const message = `The model does not get a tool of the type ${writeJson(tool.type)}. Write "function".`;
      yield { message, path: [...path, "type"] };
    }
  }
}

function* slipsInTool(tool, path, isFlat, isInner) {
  const schemaFields = isFlat ? SCHEMA_FIELDS : isInner ? ["parameters"] : [];
  for (const [name, value] of membersOf(tool)) {
    const here = [...path, name];
    if (name === "function" || name === "custom") yield* slipsInTool(value, here, false, true);
    else if (schemaFields.includes(name)) yield* slipsInSchema(value, here);
    else if (!OWN_FIELDS.has(name) && !SPARE_FIELDS.has(name)) {
      const message = `The model does not get "${name}". A function has a "name", a "description" and "parameters".`;
      yield { message, path: here };
    }
  }
}

function* slipsInSchema(schema, path) {
  const slip = (message, ...below) => ({ message, path: [...path, ...below] });
  if (!isObject(schema)) {
    if (schema !== null && typeof schema !== "boolean")
      yield slip('A schema is an object, such as {"type": "string"}.');
    return;
  }
  for (const [name, value] of membersOf(schema)) {
    if (HOLD_SCHEMAS.has(name))
      for (const pair of each(value, [...path, name])) yield* slipsInSchema(...pair);
    else if (NAME_SCHEMAS.has(name))
      for (const [key, inner] of membersOf(value))
        yield* slipsInSchema(inner, [...path, name, key]);
    else if (!KEYWORDS.has(name) && !/^(\$|x-)/.test(name))
      yield slip(`JSON Schema has no keyword "${name}".`, name);
  }
  for (const [type, below] of each(schema.type ?? [], ["type"]))
    if (!TYPES.has(type))
      yield slip(`${writeJson(type)} is none of the types: ${[...TYPES].join(", ")}.`, ...below);
  const names = new Set(membersOf(schema.properties).map(([name]) => name));
  if (!Array.isArray(schema.required ?? [])) yield slip('"required" is a list.', "required");
  else if (names.size)
    for (const [name, below] of each(schema.required ?? [], ["required"]))
      if (!names.has(name)) yield slip(`${writeJson(name)} is not among the properties.`, ...below);
}
