"""Questions whose answer is a Pydantic model, made from a seed together with the right values.

Each prompt states its task and all the facts, as a user's would. Only in `descriptions` does a
field's description hold something that the prompt does not.
"""

import datetime as dt
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from ipaddress import IPv4Address
from random import Random
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, EmailStr, Field, create_model

FIRST = ["Ada", "Bruno", "Chen", "Dara", "Elena", "Farid", "Greta", "Hugo", "Ines", "Jonas"]
LAST = ["Alvarez", "Brandt", "Costa", "Dubois", "Evans", "Fischer", "Gupta", "Haas", "Ito", "Novak"]
GOODS = ["lamp", "chair", "kettle", "notebook", "towel", "pillow", "basket", "candle", "helmet"]
FRUIT = ["apple", "pear", "mango", "plum", "lemon", "cherry", "peach", "melon"]
PLACES = [
    ("Paris", "France", "FR", "EUR"),
    ("Berlin", "Germany", "DE", "EUR"),
    ("Tokyo", "Japan", "JP", "JPY"),
    ("Toronto", "Canada", "CA", "CAD"),
    ("Mumbai", "India", "IN", "INR"),
    ("Rome", "Italy", "IT", "EUR"),
    ("Sydney", "Australia", "AU", "AUD"),
    ("Madrid", "Spain", "ES", "EUR"),
]
MAX_COUNT = 480

Made = tuple[str, type[BaseModel], dict[str, Any]]


@dataclass(frozen=True)
class TypedQuestion:
    id: str
    category: str
    prompt: str
    model: type[BaseModel]
    # The right value of each field that has one. Free text, such as the reasoning, has none.
    expected: dict[str, Any]


def _name(rng: Random) -> str:
    return f"{rng.choice(FIRST)} {rng.choice(LAST)}"


def _day(rng: Random, first_year: int, last_year: int) -> tuple[dt.date, str]:
    day = dt.date(rng.randint(first_year, last_year), rng.randint(1, 12), rng.randint(1, 28))
    return day, rng.choice([f"{day.day} {day:%B %Y}", f"{day:%B} {day.day}, {day.year}", f"{day}"])


def _made(prompt: str, title: str, /, **fields: tuple[Any, Any]) -> Made:
    """Each field is its type and its right value, which is `...` for free text."""
    model = create_model(title, **{key: (kind, ...) for key, (kind, _) in fields.items()})
    return prompt, model, {key: value for key, (_, value) in fields.items() if value is not ...}


def sums(rng: Random) -> Made:
    a, b, c, who = rng.randint(12, 60), rng.randint(3, 9), rng.randint(2, 11), rng.choice(FIRST)
    stories = {
        f"{who} has {a} stamps, gets {b} more and gives away {c}. How many are left?": a + b - c,
        f"A box holds {c} pens. {who} has {b} boxes and {a} loose pens. How many pens?": b * c + a,
        f"A ticket costs ${c}. {who} buys {b} and pays with $100. What is left?": 100 - b * c,
        f"{b} girls share {b * c} sweets equally. One buys {a} more. How many has she?": c + a,
    }
    story, answer = rng.choice(list(stories.items()))
    first, then = rng.choice(
        [("reasoning", "answer"), ("explanation", "result"), ("work", "total")]
    )
    prompt = f"{story} Work it out in one or two short sentences, then give the number."
    return _made(prompt, "Solution", **{first: (str, ...), then: (int, answer)})


def dates(rng: Random) -> Made:
    who, city = _name(rng), rng.choice(PLACES)[0]
    (born, born_text), (due, due_text) = _day(rng, 1950, 2005), _day(rng, 2024, 2030)
    number = rng.randint(1000, 9999)
    return rng.choice(
        [
            _made(
                f"Extract the person: {who} was born in {city} on {born_text}.",
                "Person",
                name=(str, who),
                birth_date=(dt.date, born),
            ),
            _made(
                f"Extract the invoice: Please pay invoice {number} by {due_text}. Thank you.",
                "Invoice",
                number=(int, number),
                due_date=(dt.date, due),
            ),
        ]
    )


def times(rng: Random) -> Made:
    (day, day_text), room = _day(rng, 2024, 2030), rng.randint(2, 40)
    at = dt.time(rng.randint(7, 20), rng.choice([0, 15, 30, 45]), tzinfo=dt.UTC)
    clock = rng.choice([f"{at:%H:%M}", f"{at:%I:%M %p}".lstrip("0").lower()])
    return rng.choice(
        [
            _made(
                f"Extract the meeting: We meet in room {room} on {day_text} at {clock} UTC.",
                "Meeting",
                room=(int, room),
                starts_at=(dt.datetime, dt.datetime.combine(day, at)),
            ),
            _made(
                f"Extract the departure: The train leaves from platform {room} at {clock} UTC.",
                "Departure",
                platform=(int, room),
                time=(dt.time, at),
            ),
        ]
    )


def contacts(rng: Random) -> Made:
    who, age = _name(rng), rng.randint(19, 80)
    address = f"{who.lower().replace(' ', rng.choice('._'))}@example.{rng.choice(['com', 'org'])}"
    told = rng.random() < 0.5
    return _made(
        f"Extract the contact, with null for what is not given: I am {who}"
        f"{f', {age} years old' if told else ''}. Write to me at {address} if you have questions.",
        "Contact",
        name=(str, who),
        email=(EmailStr, address),
        age=(int | None, age if told else None),
    )


def identifiers(rng: Random) -> Made:
    job, status = UUID(int=rng.getrandbits(128), version=4), rng.choice([200, 403, 404, 500])
    host, port = IPv4Address(f"192.0.2.{rng.randint(1, 254)}"), rng.randint(1024, 65535)
    return rng.choice(
        [
            _made(
                f"Extract from this log line: request {job} ended with status {status}",
                "Request",
                request_id=(UUID, job),
                status=(int, status),
            ),
            _made(
                f"Extract from this log line: connection to {host}:{port} was refused",
                "Connection",
                ip=(IPv4Address, host),
                port=(Annotated[int, Field(ge=1, le=65535)], port),
            ),
        ]
    )


def patterns(rng: Random) -> Made:
    def like(pattern: str) -> Any:
        return Annotated[str, Field(pattern=pattern)]

    code = f"{''.join(rng.sample('ABCDEFGHKLMNPRST', 3))}-{rng.randint(1000, 9999)}"
    count, postcode = rng.randint(2, 30), str(rng.randint(10000, 99999))
    version = ".".join(str(rng.randint(0, 12)) for _ in range(3))
    return rng.choice(
        [
            _made(
                f"Extract the order: Please send {count} units of article {code} this week.",
                "Order",
                article_code=(like(r"^[A-Z]{3}-\d{4}$"), code),
                quantity=(int, count),
            ),
            _made(
                f"Extract the ZIP code: Ship it to {count} Oak Street, Springfield, IL {postcode}.",
                "Address",
                zip_code=(like(r"^\d{5}$"), postcode),
            ),
            _made(
                f"Extract the release: We shipped v{version} today, which fixes {count} bugs.",
                "Release",
                version=(like(r"^\d+\.\d+\.\d+$"), version),
                bugs_fixed=(int, count),
            ),
        ]
    )


def numbers(rng: Random) -> Made:
    percent, stars = rng.randrange(5, 50, 5), rng.randint(2, 10) / 2
    price, fever = rng.randint(101, 9999) / 100, rng.randint(360, 405) / 10
    return rng.choice(
        [
            _made(
                f"Give the discount as a fraction of 1: Everything is {percent}% off today.",
                "Sale",
                discount=(Annotated[float, Field(ge=0, le=0.5)], percent / 100),
            ),
            _made(
                f"Extract the rating: A fine film, I give it {stars:g} out of 5 stars.",
                "Review",
                rating=(Annotated[float, Field(ge=0.5, le=5, multiple_of=0.5)], stars),
            ),
            _made(
                f"Extract the price: The {rng.choice(GOODS)} costs ${price:.2f} with tax.",
                "Offer",
                price=(Annotated[float, Field(gt=0, multiple_of=0.01)], price),
            ),
            _made(
                f"Extract the reading: At 8 o'clock the patient's temperature was {fever} C.",
                "Reading",
                temperature=(Annotated[float, Field(ge=34.5, le=42.5)], fever),
            ),
        ]
    )


def lengths(rng: Random) -> Made:
    def sized(kind: Any, least: int, most: int) -> Any:
        return Annotated[kind, Field(min_length=least, max_length=most)]

    (city, country, code, currency), scores = rng.choice(PLACES), rng.sample(range(10, 99), 5)
    return rng.choice(
        [
            _made(
                f"Give the city and its two-letter country code: I live in {city}, {country}.",
                "Location",
                city=(sized(str, 1, 30), city),
                country_code=(sized(str, 2, 2), code),
            ),
            _made(
                f"Name the currency of {country} in a few words, and give its three-letter code.",
                "Currency",
                name=(sized(str, 1, 20), ...),
                code=(sized(str, 3, 3), currency),
            ),
            _made(
                f"List the first three of these scores, in order: {', '.join(map(str, scores))}.",
                "Scores",
                scores=(sized(list[int], 3, 3), scores[:3]),
            ),
        ]
    )


def sets(rng: Random) -> Made:
    what, kind, pool = rng.choice([("fruits", str, FRUIT), ("rooms", int, range(101, 140))])
    distinct = rng.sample(pool, rng.randint(2, 4))
    seen = distinct + rng.choices(distinct, k=2)
    rng.shuffle(seen)
    prompt = f"List the different {what}, each once: {', '.join(map(str, seen))}."
    return _made(prompt, "Distinct", **{what: (set[kind], set(distinct))})


class Department(StrEnum):
    BILLING = "billing"
    SHIPPING = "shipping"
    TECHNICAL = "technical"


def enums(rng: Random) -> Made:
    good = rng.choice(GOODS)
    review, mood = rng.choice(
        [
            (f"I love this {good}, it is the best I have had.", "positive"),
            (f"The {good} is well made and I would buy it again.", "positive"),
            (f"The {good} broke on the first day. What a waste.", "negative"),
            (f"I regret buying this {good}.", "negative"),
            (f"The {good} came on Tuesday in a brown box.", "neutral"),
        ]
    )
    ticket, department = rng.choice(
        [
            (f"My card was charged twice for the {good}.", Department.BILLING),
            (f"The parcel with my {good} has not been delivered.", Department.SHIPPING),
            (f"Your app crashes when I open the page of the {good}.", Department.TECHNICAL),
        ]
    )
    return rng.choice(
        [
            _made(
                f"Is this review positive, negative or neutral? {review}",
                "Sentiment",
                sentiment=(Literal["positive", "negative", "neutral"], mood),
            ),
            _made(
                f"Route this ticket to billing, shipping or technical: {ticket}",
                "Routing",
                department=(Department, department),
            ),
        ]
    )


class Item(BaseModel):
    product: str
    quantity: int = Field(ge=1)


class Address(BaseModel):
    city: str
    country: str


def nested(rng: Random) -> Made:
    who, (city, country, *_), told = _name(rng), rng.choice(PLACES), rng.random() < 0.6
    items = [{"product": good, "quantity": rng.randint(1, 9)} for good in rng.sample(GOODS, 2)]
    listed = " and ".join(f"{item['quantity']} x {item['product']}" for item in items)
    lives = f"lives in {city}, {country}" if told else "joined us last week"
    return rng.choice(
        [
            _made(
                f"Extract the order: {who} ordered {listed}.",
                "Order",
                customer=(str, who),
                items=(list[Item], items),
            ),
            _made(
                f"Extract the customer, with null for what is not given: {who} {lives}.",
                "Customer",
                name=(str, who),
                address=(Address | None, {"city": city, "country": country} if told else None),
            ),
        ]
    )


def descriptions(rng: Random) -> Made:
    n, (first, last), city = rng.randint(2, 9), _name(rng).split(), rng.choice(PLACES)[0]
    text, key, kind, meaning, value = rng.choice(
        [
            (f"The workshop lasts {n} hours.", "duration", int, "In minutes", n * 60),
            (f"The parcel weighs {n} kg.", "weight", int, "In grams", n * 1000),
            (f"The ticket costs ${n}.", "price", int, "In cents", n * 100),
            (f"{first} {last} signed the lease.", "name", str, "The family name only", last),
            (f"{first} flew from Oslo to {city}.", "city", str, "Where the trip ended", city),
            (f"Of {n + 20} seats, {n} are free.", "seats", int, "How many are free", n),
        ]
    )
    described = Annotated[kind, Field(description=meaning)]
    return _made(f"Extract the data: {text}", "Facts", **{key: (described, value)})


_MAKERS: list[Callable[[Random], Made]] = [
    *(sums, dates, times, contacts, identifiers, patterns),
    *(numbers, lengths, sets, enums, nested, descriptions),
]
KINDS = tuple(make.__name__ for make in _MAKERS)


def generate(count: int, seed: int) -> list[TypedQuestion]:
    """One of each kind in turn, and no prompt twice. A larger count begins with the smaller one."""
    if count > MAX_COUNT:
        raise ValueError(f"cannot make {count} of {MAX_COUNT} typed questions")
    questions: dict[str, TypedQuestion] = {}
    for index in range(count):
        number, kind = divmod(index, len(KINDS))
        name = f"{KINDS[kind]}_{seed}_{number}"
        rng = Random(name)
        while (made := _MAKERS[kind](rng))[0] in questions:
            pass
        questions[made[0]] = TypedQuestion(name, KINDS[kind], *made)
    return list(questions.values())
