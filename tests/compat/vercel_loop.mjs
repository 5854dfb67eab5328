import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [baseURL, prompt] = process.argv.slice(2);
const calls = [];
const grep = tool({
  description: "Search files.",
  inputSchema: z.object({ path: z.string(), pattern: z.string() }),
  execute: async (input) => {
    calls.push(input);
    return `found in ${input.path}`;
  },
});
const provider = createOpenAICompatible({ name: "toolwire", baseURL, apiKey: "dummy", includeUsage: true });
const result = streamText({ model: provider("any"), prompt, tools: { grep }, stopWhen: stepCountIs(2) });
await result.consumeStream();
const steps = await result.steps;
console.log(JSON.stringify({ calls, answer: steps.at(-1).text }));
