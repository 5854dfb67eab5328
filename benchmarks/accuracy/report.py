"""Counts per category for one results file, or for several side by side."""

from collections import Counter

from benchmarks.accuracy import scoring, typed_scoring
from benchmarks.accuracy.questions import BFCL_VERSION, CATEGORIES, Question
from benchmarks.accuracy.results import Reply, Results
from benchmarks.accuracy.typed_questions import KINDS, TypedQuestion

Asked = Question | TypedQuestion
Scores = dict[str, Counter[str]]
FAULTS = scoring.FAULTS + typed_scoring.FAULTS


def report(questions: list[Asked], runs: list[Results]) -> str:
    """Only the questions that every run was asked are counted, so that the columns compare."""
    known = {question.id for question in questions}
    for run in runs:
        if run.settings.bfcl != BFCL_VERSION or not run.replies.keys() <= known:
            raise ValueError(f"{run.path} holds other questions than bfcl-eval {BFCL_VERSION}")
    shared = [q for q in questions if all(q.id in run.replies for run in runs)]
    if not shared:
        raise ValueError("no question has a reply in every file")
    scores = [{q.id: _score(q, run.replies[q.id]) for q in shared} for run in runs]

    lines = [
        f"{run.path}: {run.settings.model} at {run.settings.base_url}, "
        f"{len(shared)} of its {len(run.replies)} questions counted"
        for run in runs
    ]
    lines += [
        f"The settings differ: {difference}"
        for run in runs[1:]
        for name, difference in runs[0].settings.differences(run.settings).items()
        if name != "base_url"
    ]
    lines += ["", *_table(["", *_labels(runs)], _rows(shared, scores))]
    if len(runs) > 1:
        lines += ["", *_pairs(shared, runs, scores), "", *_differences(shared, runs, scores)]
    return "\n".join(lines)


def _score(question: Asked, reply: Reply) -> Counter[str]:
    return (scoring if isinstance(question, Question) else typed_scoring).score(question, reply)


def _labels(runs: list[Results]) -> list[str]:
    stems = [run.path.stem for run in runs]
    return stems if len(set(stems)) == len(runs) else [str(run.path) for run in runs]


def _rows(questions: list[Asked], scores: list[Scores]) -> list[list[str]]:
    right, valid = ("correct", "questions"), ("valid", "calls")
    rows = []
    for categories, sum_name, shares, faults in (
        (CATEGORIES, "all", (right, valid), scoring.FAULTS),
        (KINDS, "all typed", (right,), typed_scoring.FAULTS),
    ):
        if not (asked := [q for q in questions if q.category in categories]):
            continue
        groups = {name: [q for q in asked if q.category == name] for name in categories}
        totals = {
            name: [sum((run[q.id] for q in group), Counter()) for run in scores]
            for name, group in (groups | {sum_name: asked}).items()
        }
        rows += [
            [f"{part}: {name}", *(f"{total[part]}/{total[whole]}" for total in per_run)]
            for part, whole in shares
            for name, per_run in totals.items()
        ]
        rows += [[fault, *(str(total[fault]) for total in totals[sum_name])] for fault in faults]
    return rows


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width for width in widths]
    return [f"| {' | '.join(map(str.ljust, row, widths))} |" for row in (header, rule, *rows)]


def _pairs(questions: list[Asked], runs: list[Results], scores: list[Scores]) -> list[str]:
    """Equal totals can hide that each run gets other questions right."""
    (first, *others), lines = _labels(runs), []
    for label, run, theirs in zip(others, runs[1:], scores[1:], strict=True):
        leads = {q.id: scores[0][q.id]["correct"] - theirs[q.id]["correct"] for q in questions}
        prompts = {
            q.id: {runs[0].replies[q.id].prompt, run.replies[q.id].prompt} for q in questions
        }
        lists = {
            f"Correct in {first} and not in {label}": [q for q in leads if leads[q] > 0],
            f"Correct in {label} and not in {first}": [q for q in leads if leads[q] < 0],
        }
        if any(map(all, prompts.values())):
            differing = [q for q, both in prompts.items() if all(both) and len(both) > 1]
            lists[f"Other prompts in {label} than in {first}"] = differing
        lines += [" ".join([f"{title}: {len(ids)}", *ids]) for title, ids in lists.items()]
    return lines


def _differences(questions: list[Asked], runs: list[Results], scores: list[Scores]) -> list[str]:
    differing = [q for q in questions if any(run[q.id] != scores[0][q.id] for run in scores)]
    lines = [f"Questions scored differently: {len(differing)}"]
    for question in differing:
        lines += ["", question.id, f"  wanted: {question.expected or 'no call'}"]
        for label, run, counts in zip(_labels(runs), runs, scores, strict=True):
            lines += _describe(label, run.replies[question.id], counts[question.id])
    return lines


def _describe(label: str, reply: Reply, counts: Counter[str]) -> list[str]:
    verdicts = ["correct" if counts["correct"] else "wrong", *filter(counts.get, FAULTS)]
    # Quoted, so that what a model wrote cannot drive the terminal.
    said = [repr(text) for text in (reply.error, reply.content.strip()) if text]
    said += [repr(f"{call['name']}({call['arguments']})") for call in reply.calls]
    said += [f"raw: {reply.output!r}"] if reply.output else []
    return [f"  {label}: {', '.join(verdicts)}", *(f"    {line}" for line in said)]
