"""The names that `name` has been given and has yet to publish. They outlast a process that is killed."""

from contextlib import suppress

from gibbsflow._store.files import make_folder
from gibbsflow._store.manifests import GeneratedName
from gibbsflow._store.model import StoredModel
from gibbsflow._store.swap import files_in, remove


class UnfinishedNames:
    """A hidden folder beside the model, with a file for each topic."""

    def __init__(self, model: StoredModel) -> None:
        self._root = model.path.with_name(f".{model.path.name}.{model.level.noun}-names")
        self._folder = self._root / model.edited_fingerprint  # Another model's names are never read.

    def read(self) -> dict[int, GeneratedName]:
        found = {}
        for file in files_in(self._folder):
            with suppress(ValueError):  # It was cut short.
                text = (self._folder / file).read_bytes()
                found[int(file.removesuffix(".json"))] = GeneratedName.model_validate_json(text)
        return found

    def add(self, topic: int, generated: GeneratedName) -> None:
        make_folder(self._folder)
        (self._folder / f"{topic}.json").write_bytes(generated.model_dump_json().encode())

    def discard(self) -> None:
        remove(self._root)
