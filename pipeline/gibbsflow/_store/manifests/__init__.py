"""The JSON file that describes each published folder. Only this package reads or writes one."""

# ruff: noqa: F401  (the other packages import these names from here)

from gibbsflow._store.manifests.base import (
    FORMAT_VERSION,
    Manifest,
    RecordedSettings,
    check_recordable,
    has_manifest,
    listed_files,
)
from gibbsflow._store.manifests.corpus import (
    Addition,
    Cleaning,
    CorpusManifest,
    Dropped,
    Embedder,
    FilterLoss,
    LanguageShare,
    NewWord,
    PartEntry,
    Rebuild,
    Stripped,
    TextSettings,
)
from gibbsflow._store.manifests.model import (
    AssignmentsFile,
    CheckpointManifest,
    CorpusOrigin,
    Edits,
    GeneratedName,
    Hardware,
    ModelManifest,
    Nights,
    PartAge,
    RisingTopic,
    SeedRun,
    Stability,
    Subtopics,
    Window,
    WorkerHardware,
)
from gibbsflow._store.manifests.priors import (
    Coding,
    StoredCovariates,
    StoredDesign,
    StoredEmbeddings,
    StoredLabels,
    StoredPriors,
    StoredSource,
)
from gibbsflow._store.manifests.results import (
    ExportManifest,
    Growth,
    InferenceManifest,
    ModelOrigin,
    ReportManifest,
    TopicChange,
)
from gibbsflow._store.manifests.selection import SelectionManifest
