// Conversations to start from. `samples` are results that the user may give with one click.

function tool(name, description, properties, required = Object.keys(properties)) {
  const parameters = { type: "object", properties, required };
  return { type: "function", function: { name, description, parameters } };
}

const text = (description) => ({ type: "string", description });
const weather = tool("get_weather", "Get the current weather in a city.", {
  city: text("The city's name."),
});
const forecast = { get_weather: '{"celsius": 14, "sky": "light rain"}' };

export const EXAMPLES = [
  {
    title: "One call",
    about: "The model asks for the weather, and you play the tool.",
    draft: "What is the weather in Lisbon?",
    options: { tools: [weather] },
    samples: forecast,
  },
  {
    title: "Several calls at once",
    about: "One question that needs the same tool twice.",
    draft: "Get the weather in Oslo and in Nairobi.",
    options: { tools: [weather] },
    samples: forecast,
  },
  {
    title: "A coding agent",
    about: "The model has to pick among tools for files.",
    system: "You are a coding agent. Use the tools to look at the project before you answer.",
    draft: "Search the project for TODO.",
    options: {
      tools: [
        tool("read_file", "Read a text file.", { path: text("From the project's root.") }),
        tool("search", "Search the project's files for a text.", {
          pattern: text("What to look for."),
        }),
        tool("write_file", "Create or replace a file.", {
          path: text("From the project's root."),
          content: text("All of it."),
        }),
      ],
    },
    samples: {
      search: "app.py:12: # TODO: retry on timeouts",
      read_file: 'print("hello")',
      write_file: "Written.",
    },
  },
  {
    title: "A nested schema",
    about: "Lists, numbers and fixed choices, held to the schema.",
    draft: "Order two large margherita pizzas and one small funghi.",
    options: {
      tools: [
        tool("place_order", "Order pizzas.", {
          items: {
            type: "array",
            items: {
              type: "object",
              properties: {
                pizza: { type: "string" },
                size: { type: "string", enum: ["small", "medium", "large"] },
                count: { type: "integer", minimum: 1 },
              },
              required: ["pizza", "size", "count"],
            },
          },
        }),
      ],
    },
    samples: { place_order: '{"order": 1042, "minutes": 25}' },
  },
];
