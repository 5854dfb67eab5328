import OpenAI from "openai";

const [baseURL, prompt] = process.argv.slice(2);
const client = new OpenAI({ baseURL, apiKey: "dummy", maxRetries: 0 });
const parameters = { type: "object", properties: { path: { type: "string" }, pattern: { type: "string" } } };
const tools = [{ type: "function", name: "grep", parameters, strict: false }];
const input = [{ role: "user", content: prompt }];
const calls = [];
let response;
for (let turn = 0; turn < 2; turn++) {
  response = await client.responses.stream({ model: "any", input, tools }).finalResponse();
  input.push(...response.output);
  for (const call of response.output.filter((item) => item.type === "function_call")) {
    calls.push(JSON.parse(call.arguments));
    input.push({ type: "function_call_output", call_id: call.call_id, output: `found in ${calls.at(-1).path}` });
  }
}
console.log(JSON.stringify({ calls, answer: response.output_text }));
