"""The manifests of what `infer` and `export` make with a model."""

from pydantic import NonNegativeInt

from gibbsflow._store.manifests.base import Fields, Manifest, RecordedSettings


class ModelOrigin(Fields):
    """The model that a result was made with."""

    path: str
    fingerprint: str


class InferenceManifest(Manifest):
    kind = "_inference"  # Readers of Parquet datasets pass over a file whose name starts with an underscore.

    release: str
    fingerprint: str
    model: ModelOrigin
    settings: RecordedSettings
    documents: NonNegativeInt
    empty_documents: NonNegativeInt
    tokens: NonNegativeInt
    unknown_tokens: NonNegativeInt


class ExportManifest(Manifest):
    kind = "export"

    format: str
    model: ModelOrigin
    names: list[str | None]
    """The topics' names, for which other tools' layouts have no place."""
