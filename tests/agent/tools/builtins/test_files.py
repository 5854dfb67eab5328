import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.agent.scripts import execute
from toolwire.agent import Registry, builtin_tools
from toolwire.agent.tools.builtins.files import Files
from toolwire.agent.tools.builtins.root import Root


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "root"
    (root / "src" / "deep").mkdir(parents=True)
    (root / ".git").mkdir()
    (root / "pets.txt").write_text("A dog.\nA cat.\n")
    (root / "src" / "deep" / "a.py").write_bytes(b"\xef\xbb\xbfcat = 1\r\n\x0c\r\ncat\r\n")
    (root / "image.bin").write_bytes(b"cat\0")
    (root / ".git" / "log").write_text("cat")
    (tmp_path / "root-other").mkdir()
    (tmp_path / "root-other" / "secret.txt").write_text("cat secret")
    (root / "out").symlink_to(tmp_path / "root-other")
    (root / "out.txt").symlink_to(tmp_path / "root-other" / "secret.txt")
    (root / "dangling").symlink_to(tmp_path / "root-other" / "new.txt")
    (root / "loop").symlink_to("loop")
    os.mkfifo(root / "pipe")
    return root


@pytest.fixture
def tools(root):
    return builtin_tools(root, approve=lambda call: True)


def test_grep_recurses_and_counts(tools):
    assert execute(tools, "grep", path=".", pattern="cat").result.split("\n") == [
        "matches=3",
        "pets.txt:2:A cat.",
        "src/deep/a.py:1:cat = 1",
        "src/deep/a.py:3:cat",
    ]
    assert execute(tools, "grep", path="src", pattern="^cat$").result.startswith("matches=1\n")
    assert execute(tools, "grep", path=".git", pattern="cat").result == "matches=1\n.git/log:1:cat"
    assert execute(tools, "grep", path="pets.txt", pattern="bird").result == "matches=0"
    assert execute(tools, "grep", path=".", pattern="(").error.code == "invalid_arguments"
    assert execute(tools, "grep", path="nowhere", pattern="x").error.code == "not_found"


def test_grep_marks_what_it_cuts(tools, root):
    (root / "many.txt").write_text("x" * 900 + "hit" + "x" * 900 + "\n" + "hit\n" * 1004)
    lines = execute(tools, "grep", path="many.txt", pattern="hit").result.split("\n")
    assert (lines[0], lines[-1]) == ("matches=1005", "[cut: 5 more]")
    assert lines[1] == f"many.txt:1:…{'x' * 200}hit{'x' * 197}…"


def test_grep_gives_up_on_a_runaway_pattern(root):
    (root / "a.txt").write_text("a" * 200 + "!")
    tools = Registry([Files(Root(root), search_seconds=0.05).grep])
    assert execute(tools, "grep", path="a.txt", pattern=r"(a|aa)+\1$").error.code == "timeout"


FORMS = [
    *((name, b"", "Grüße, café") for name in ("utf-8", "latin-1", "utf-16-le", "utf-16-be")),
    *((f"utf-{n}", "\ufeff".encode(f"utf-{n}"), "潮 é") for n in ("8", "16-le", "16-be", "32-be")),
    ("latin-1", b"", "naïve £5 ½"),
    ("cp1252", b"", "“Crème” – 4 €"),
    ("cp1251", b"", "Читаем настройки из файла и проверяем каждую строку"),
    ("cp932", b"", "設定ファイルを読み込んで確認する"),
    ("utf-8", b"", "\x1b[31m~{red~} +AGE-\x1b[0m"),
]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("encoding", "mark", "line"), FORMS)
def test_a_file_is_read_searched_and_changed_in_its_own_form(
    tools, root, encoding, mark, line, end
):
    def saved(text):
        return mark + text.replace("\n", end).encode(encoding)

    (file := root / "a.txt").write_bytes(saved(f"{line}\none\n"))
    assert execute(tools, "read_file", path="a.txt").result == f"{line}\none\n"
    found = execute(tools, "grep", path=".", pattern=f"^{re.escape(line)}$").result
    assert found == f"matches=1\na.txt:1:{line}"
    edit = {"old_text": f"{line}\none", "new_text": f"{line}\n{line}!"}
    assert execute(tools, "edit_file", path="a.txt", **edit).success
    assert file.read_bytes() == saved(f"{line}\n{line}!\n")
    assert execute(tools, "write_file", path="a.txt", content=f"{line}\n").success
    assert file.read_bytes() == saved(f"{line}\n")


@pytest.mark.parametrize(
    ("data", "new", "cause"),
    [(b"caf\xe9 one\n", "€", "latin-1, which has no '€'"), (b"\x80 one\n", "潮", "cp1252")],
)
def test_a_character_that_the_encoding_lacks_is_refused(tools, root, data, new, cause):
    (file := root / "a.txt").write_bytes(data)
    edit = execute(tools, "edit_file", path="a.txt", old_text="one", new_text=new)
    write = execute(tools, "write_file", path="a.txt", content=new)
    assert cause in edit.error.message and cause in write.error.message
    assert file.read_bytes() == data


def test_one_late_accent_and_one_stray_byte(tools, root):
    (root / "late.py").write_bytes(b"x = 1\n" * 50_000 + b"# Gr\xf6\xdfe\n")
    (root / "stray.log").write_bytes("Größe über größer\n".encode() + b"\xff end\n")
    found = execute(tools, "grep", path=".", pattern="Größe").result.split("\n")
    assert found == ["matches=2", "late.py:50001:# Größe", "stray.log:1:Größe über größer"]
    assert execute(tools, "edit_file", path="stray.log", old_text="end", new_text="é").success
    assert (root / "stray.log").read_bytes().endswith(b"er\n\xff \xc3\xa9\n")


def test_reading_and_listing(tools, root):
    assert execute(tools, "read_file", path=str(root / "pets.txt")).result == "A dog.\nA cat.\n"
    assert execute(tools, "read_file", path="src/../pets.txt", start_line=2).result == "A cat.\n"
    for path in ("image.bin", "pipe", "src"):
        assert execute(tools, "read_file", path=path).error.code == "invalid_arguments"
    assert "not a readable text" in execute(tools, "grep", path="image.bin", pattern="c").content
    assert (
        "ends before line 9" in execute(tools, "read_file", path="pets.txt", start_line=9).content
    )
    assert execute(tools, "list_files", path="src").result == "src/deep/"
    assert "pets.txt" in execute(tools, "list_files").result.split("\n")


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("**/*.txt", "pets.txt"),
        ("{root}/**/*.py", "src/deep/a.py"),
        ("src/**", "src/deep/\nsrc/deep/a.py"),
        ("pets.txt", "pets.txt"),
        ("*/secret.txt", "No file matches."),
        ("**/log", "No file matches."),
        (".git/*", ".git/log"),
    ],
)
def test_glob(tools, root, pattern, found):
    assert execute(tools, "glob", pattern=pattern.format(root=root)).result == found


def test_a_root_may_have_pattern_characters_in_its_name(tmp_path):
    (root := tmp_path / "[id]").mkdir()
    (root / "a.txt").touch()
    for pattern in ("*.txt", f"{root}/*.txt"):
        assert execute(builtin_tools(root), "glob", pattern=pattern).result == "a.txt"


@pytest.mark.parametrize(
    "path",
    [
        "../root-other/secret.txt",
        "{root}-other/secret.txt",
        "out/secret.txt",
        "out.txt",
        "dangling",
        "loop/../out.txt",
    ],
)
def test_no_tool_leaves_the_root(tools, root, path):
    path = path.format(root=root)
    results = [
        execute(tools, "read_file", path=path),
        execute(tools, "list_files", path=path),
        execute(tools, "glob", pattern=path),
        execute(tools, "grep", path=path, pattern="cat"),
        execute(tools, "write_file", path=path, content="x"),
        execute(tools, "edit_file", path=path, old_text="cat", new_text="x"),
        execute(tools, "query_vector_store", path=path, query="cat"),
    ]
    assert {result.error.code for result in results} == {"outside_root"}
    assert [file.read_text() for file in (root / "out").iterdir()] == ["cat secret"]


@pytest.mark.parametrize("approve", [None, lambda call: False])
def test_writes_need_approval(root, approve):
    tools = builtin_tools(root, approve=approve)
    assert execute(tools, "write_file", path="pets.txt", content="").error.code == "denied"
    edit = execute(tools, "edit_file", path="pets.txt", old_text="dog", new_text="")
    assert edit.error.code == "denied"
    assert (root / "pets.txt").read_text() == "A dog.\nA cat.\n"


def test_a_write_replaces_the_file_and_keeps_its_form(tools, root):
    file = root / "src" / "deep" / "a.py"
    file.chmod(0o750)
    with file.open("rb") as earlier_reader:
        assert execute(tools, "write_file", path=str(file), content="a\nb\n").success
        assert b"cat = 1" in earlier_reader.read()
    assert file.read_bytes() == b"\xef\xbb\xbfa\r\nb\r\n"
    assert file.stat().st_mode & 0o777 == 0o750
    assert execute(tools, "write_file", path="new/b.txt", content="é\n").success
    assert (root / "new" / "b.txt").read_bytes() == "é\n".encode()


def test_a_failed_write_leaves_nothing_behind(tools, root):
    before = sorted(root.iterdir())
    assert not execute(tools, "write_file", path="pets.txt", content="\ud800").success
    assert sorted(root.iterdir()) == before
    assert (root / "pets.txt").read_text() == "A dog.\nA cat.\n"


def test_an_edit_needs_one_match(tools, root):
    def edit(old_text, **more):
        return execute(tools, "edit_file", path="pets.txt", old_text=old_text, new_text="O", **more)

    assert edit("bird").error.code == edit("").error.code == "not_found"
    assert "2 times" in edit("A").error.message
    assert edit("A", replace_all=True).success
    assert (root / "pets.txt").read_text() == "O dog.\nO cat.\n"


@given(st.lists(st.sampled_from([b"\n", b"\r\n"]), min_size=3, max_size=3))
def test_an_edit_changes_no_other_byte(tmp_path_factory, ends):
    root = tmp_path_factory.mktemp("edit")
    (root / "f").write_bytes(b"caf\xe9%bone%btwo%b" % tuple(ends))
    tools = builtin_tools(root, approve=lambda call: True)
    assert execute(tools, "edit_file", path="f", old_text="one\ntwo", new_text="\\1\n2").success
    assert (root / "f").read_bytes() == b"caf\xe9%b\\1%b2%b" % (ends[0], ends[0], ends[2])


def test_the_vector_store_finds_by_meaning_and_sees_changes(tools, root):
    pytest.importorskip("sentence_transformers")
    (root / "money.md").write_text("\n\nInvoices are due within thirty days.\n")
    [best] = execute(tools, "query_vector_store", query="When must I pay?", top_k=1).result
    assert (best["path"], best["line"]) == ("money.md", 3)
    (root / "money.md").unlink()
    found = execute(tools, "query_vector_store", query="household animals", top_k=9).result
    assert [passage["path"] for passage in found] == ["pets.txt", "src/deep/a.py"]
