"""A launcher that is started again has the adapters of the one before it."""

from pathlib import Path

from toolwire.models.engines.launcher.adapters import AdapterShelf, listed_in


class Host:
    takes_adapters = is_local = True

    def __init__(self):
        self.weights = {}

    def add_adapter(self, adapter):
        self.weights[adapter.id] = Path(adapter.path, "adapter_model.bin").read_text()


def test_they_keep_their_ids_and_weights_and_no_id_is_given_twice(tmp_path):
    weights, given = tmp_path / "adapter_model.bin", [("flag", str(tmp_path))]
    first = AdapterShelf(Host(), tmp_path)
    weights.write_text("one")
    first.fill(given)
    for name in "late", "gone":
        weights.write_text(name)
        first.load(name, str(tmp_path))
    first.unload("gone")
    before = listed_in(tmp_path)

    second = AdapterShelf(host := Host(), tmp_path)
    second.fill(given)
    assert listed_in(tmp_path) == before and host.weights == {1: "one", 2: "late"}
    second.load("new", str(tmp_path))
    assert listed_in(tmp_path)["new"].id == 4
