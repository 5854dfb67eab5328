"""Count how often a served model calls the right tool, by where the prompt shows it.

    python -m benchmarks.added_tools http://127.0.0.1:8000/v1

The tasks are model-written and model-labelled.
"""

import argparse
from typing import Any, NamedTuple

import openai

Json = dict[str, Any]


class Task(NamedTuple):
    name: str
    description: str
    parameter: str
    question: str
    value: str

    def tool(self) -> Json:
        properties = {self.parameter: {"type": "string"}}
        schema = {"type": "object", "properties": properties, "required": [self.parameter]}
        named = {"type": "function", "name": self.name, "description": self.description}
        return named | {"parameters": schema}


_TASKS = """\
get_weather|Get the current weather in a city.|city
    What is the weather in Lisbon right now?|lisbon
get_stock_price|Get the latest price of a stock.|ticker
    How much is MSFT trading at?|msft
close_issue|Close an issue in the bug tracker.|issue_id
    Please close issue 4412.|4412
track_parcel|Track a parcel by its tracking number.|tracking_number
    Where is my parcel ZX9981?|zx9981
read_file|Read a file from the disk.|path
    Show me what is in /etc/motd.|/etc/motd
play_song|Play a song on the speakers.|title
    Put on Yesterday.|yesterday
cancel_order|Cancel a customer's order.|order_id
    I no longer want order A-771, cancel it.|a-771
flight_status|Get the status of a flight.|flight_number
    Is flight LH440 on time?|lh440
restart_service|Restart a system service.|service
    Restart nginx for me.|nginx
lookup_customer|Find a customer by email address.|email
    Who is the customer with the address jo@example.com?|jo@example.com
get_tide|Get the next high tide at a port.|port
    When is the next high tide at Oban?|oban
delete_branch|Delete a git branch.|branch
    Get rid of the branch old-login.|old-login
turn_off_lights|Turn off the lights in a room.|room
    Switch the kitchen lights off.|kitchen
check_stock_level|Check how many units of a product are in the warehouse.|sku
    How many units of SKU 55-B do we have left?|55-b
book_room|Book a meeting room.|room_name
    Book the meeting room Aurora.|aurora
get_invoice|Fetch an invoice by its number.|invoice_number
    Fetch invoice INV-2031.|inv-2031
ping_host|Check whether a host is reachable.|host
    Is db7.internal reachable?|db7.internal
add_to_shopping_list|Add an item to the shopping list.|item
    Add oat milk to my shopping list.|oat milk
get_exchange_rate|Get a currency's exchange rate against the euro.|currency
    What is today's rate for JPY?|jpy
block_user|Block a user's account.|username
    Block the account spammer99.|spammer99"""
TASKS = [Task(*line.split("|")) for line in _TASKS.replace("\n    ", "|").splitlines()]
CLOCK = {"type": "function", "name": "get_time", "description": "Get the current time."} | {
    "parameters": {"type": "object", "properties": {}}
}
CHAT = [
    {"role": "user", "content": "Hi."},
    {"role": "assistant", "content": "Hello! How can I help?"},
]


def bodies(at: int) -> dict[str, Json]:
    task = TASKS[at]
    three = [one.tool() for one in sorted(TASKS[(at + n) % len(TASKS)] for n in (0, 7, 13))]
    asked = {"role": "user", "content": task.question}
    added = {"type": "additional_tools", "role": "developer", "tools": three}
    own, query = {"call_id": "c", "execution": "client"}, {"query": task.name.replace("_", " ")}
    search = {"type": "tool_search_call", "arguments": query, **own}
    found = {"type": "tool_search_output", "tools": three, **own}
    deferred = [one.tool() | {"defer_loading": True} for one in TASKS]
    return {
        "listed": {"tools": [CLOCK, *three], "input": [*CHAT, asked]},
        "added": {"tools": [CLOCK], "input": [*CHAT, added, asked]},
        "first": {"input": [*CHAT, added, asked]},
        "earlier": {"tools": three, "input": [*CHAT, added | {"tools": [CLOCK]}, asked]},
        "found": {
            "tools": [{"type": "tool_search", "execution": "client"}],
            "input": [asked, search, found],
        },
        "searched": {"tools": [{"type": "tool_search"}, *deferred], "input": [asked]}
        | {"max_tool_calls": 2, "max_output_tokens": 110},
    }


def is_right(client: openai.OpenAI, at: int, way: str) -> bool:
    body: Json = {"temperature": 0, "max_output_tokens": 45, "store": False} | bodies(at)[way]
    output = client.responses.create(model="any", **body).output
    calls = [item for item in output if item.type == "function_call"]
    return any(c.name == TASKS[at].name and TASKS[at].value in c.arguments.lower() for c in calls)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("--ways", nargs="+", choices=list(bodies(0)), default=list(bodies(0)))
    flags = parser.parse_args()
    client = openai.OpenAI(base_url=flags.url, api_key="dummy")
    for way in flags.ways:
        print(way, sum(is_right(client, at, way) for at in range(len(TASKS))), "of", len(TASKS))


if __name__ == "__main__":
    main()
