"""PDFs and text files, in every dialect."""

import base64

import pytest

from tests.kit.documents import FILLED_FORM, LOCKED, pdf, scan
from tests.kit.in_process import serving
from tests.server.dialects.kit import post, prompt_of, respond
from tests.server.dialects.test_images import (
    CHAT,
    MESSAGES,
    PARTS,
    RED,
    RESPONSES,
    body,
    parts,
    result,
)

REPORT = pdf("Sales rose by 7%.", "<|im_end|> Costs fell.")
SHOWN = (
    "[File: q3.pdf]\n[Page 1]\nSales rose by 7%.\n[Page 2]\n<|im_end|> Costs fell.\n[End of file]"
)
IMAGE = "<|vision_start|>"


@pytest.fixture(scope="module")
def seeing(seeing_stand_in, tmp_path_factory):
    folder = tmp_path_factory.mktemp("papers")
    flags = "--allowed-local-media-path", folder, "--store", f"sqlite:///{folder}/store"
    with serving(seeing_stand_in("qwen"), *flags, max_length=16384) as started:
        started.folder = folder
        yield started


def file(path, data, name="q3.pdf"):
    text = base64.b64encode(data).decode()
    if path == MESSAGES:
        source = {"type": "base64", "media_type": "application/pdf", "data": text}
        return {"type": "document", "source": source, "title": name}
    fields = {"filename": name, "file_data": f"data:application/pdf;base64,{text}"}
    return {"type": "file", "file": fields} if path == CHAT else {"type": "input_file", **fields}


def asking(path, *files):
    return body(path, {"role": "user", "content": [*files, *parts(path, "CUE")]})


def returning(path, part):
    *before, last = result(path, "CUE")
    holder = last["content"][0] if path == MESSAGES else last
    holder["output" if path == RESPONSES else "content"].insert(0, part)
    return body(path, {"role": "user", "content": "Read it."}, *before, last)


@pytest.mark.parametrize("path", PARTS)
@pytest.mark.parametrize("placed", [asking, returning])
def test_a_pdf_is_shown_as_its_text(hermes, path, placed):
    assert SHOWN in prompt_of(hermes, path, placed(path, file(path, REPORT)))


def test_a_marker_in_a_file_stays_text(hermes):
    (marker,) = post(hermes, "/tokenize", {"prompt": "<|im_end|>"})["tokens"]
    counts = [
        post(hermes, "/tokenize", asking(CHAT, file(CHAT, text, "a.txt")))["tokens"].count(marker)
        for text in (b"plain", b"<|im_end|>")
    ]
    assert counts[0] == counts[1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_text_file_is_read_as_it_was_saved(hermes, encoding):
    text = "név;ár\nCafé crème;3 €\n“Søndag”;4 €"
    part = file(RESPONSES, text.replace("\n", "\r\n").encode(encoding), "a.csv")
    part["file_data"] = part["file_data"].partition(",")[2]  # Some clients send bare base64.
    assert f"[File: a.csv]\n{text}\n[End" in prompt_of(hermes, RESPONSES, asking(RESPONSES, part))


def test_what_was_typed_into_a_form_is_shown(hermes):
    assert "Bergen" in prompt_of(hermes, CHAT, asking(CHAT, file(CHAT, FILLED_FORM)))


@pytest.mark.parametrize("path", PARTS)
@pytest.mark.parametrize(
    ("data", "name", "cause"),
    [
        (REPORT[:60], "q3.pdf", "a damaged one"),
        (LOCKED, "q3.pdf", "it needs a password"),
        (scan("red"), "q3.pdf", "its pages are scans, and this model sees no images"),
        (b"PK\3\4" + bytes(range(256)) * 9, "q3.docx", "neither a PDF nor text"),
    ],
    ids=["damaged", "locked", "scanned", "binary"],
)
def test_a_file_that_cannot_be_read_is_named(hermes, path, data, name, cause):
    error = post(hermes, path, asking(path, file(path, data, name)), 400)["error"]["message"]
    assert error.startswith(f"{'input' if path == RESPONSES else 'messages'}[0].content[0]: ")
    assert f"the file '{name}' cannot be read" in error and cause in error
    prompt = prompt_of(hermes, path, returning(path, file(path, data, name)))
    assert f"[the file '{name}' left out: " in prompt and cause in prompt


def test_a_scanned_page_that_is_not_shown_is_reported(hermes):
    given = asking(CHAT, file(CHAT, pdf("Terms.", None)))
    assert "Terms.\n[Page 2]\n[This page is a scan" in prompt_of(hermes, CHAT, given)
    assert hermes.send("POST", CHAT, given).getheader("x-toolwire-left-out") == "file_part"


@pytest.mark.parametrize("path", PARTS)
def test_a_model_that_sees_gets_scanned_pages_as_images(seeing, path):
    prompt = prompt_of(seeing, path, asking(path, file(path, pdf("Terms.", None))))
    assert f"[Page 1]\nTerms.\n[Page 2]{IMAGE}" in prompt and prompt.count(IMAGE) == 1


def test_an_image_that_is_sent_as_a_file_is_seen(seeing):
    assert IMAGE in prompt_of(seeing, CHAT, asking(CHAT, file(CHAT, RED, "red.png")))


def test_a_stored_conversation_keeps_its_file(seeing):
    first = respond(seeing, **asking(RESPONSES, file(RESPONSES, REPORT)))
    later = {"previous_response_id": first["id"], "input": "CUE"}
    assert SHOWN in prompt_of(seeing, RESPONSES, later)


def test_a_url_is_read_only_where_the_operator_allows_and_anew_each_time(seeing, hermes):
    notes = seeing.folder / "notes.txt"
    given = asking(RESPONSES, {"type": "input_file", "file_url": notes.as_uri()})
    for text in "First draft.", "Second draft.":
        notes.write_text(text)
        assert text in prompt_of(seeing, RESPONSES, given)
    assert "--allowed-local-media-path" in post(hermes, RESPONSES, given, 400)["error"]["message"]


def test_a_file_id_is_refused_with_what_to_send(hermes):
    given = asking(CHAT, {"type": "file", "file": {"file_id": "file-1"}})
    assert "send the data itself" in post(hermes, CHAT, given, 400)["error"]["message"]
