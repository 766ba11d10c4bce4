"""Every path in a lake. All are relative, so a copied dataset folder works anywhere."""

TENANT = "lakehouse"

# In the lake's folder, and in each dataset's.
CONFIG = "config.yml"
INDEX = "index.json"
INDEX_CHANGES = "index.changes.json"
FORMAT = "format.json"
VERSIONS = "versions"
LOCK = ".LOCK"
STAGING = ".staging"
JUDGEMENTS = "resolver/judgements"
PRIVATE_IDS = "resolver/private.json"
DAMAGED = "versions/damaged"

ARCHIVE = "archive"
MAPPINGS = "mappings"
SOURCES = "sources"
STATEMENTS = "entities/statements"
TRANSLOG = "entities/translog"
DELTA_LOG = f"{TRANSLOG}/_delta_log"
LAST_CHECKPOINT = f"{DELTA_LOG}/_last_checkpoint"
HISTORY = "entities/history"
ERASED = "entities/erased.json"
ADOPTED = "entities/adopted"
REFUSED = "entities/refused"
REJECTS = "entities/rejects"
HASHES = "entities/hashes"
RELEASES = "versions/releases.json"
LINKS = "resolver/links"
CANDIDATES = "resolver/candidates.parquet"
FINDINGS = "analysis"
TRANSLATIONS = "translations"
VECTORS = "vectors"
SEARCH = "search/index.sqlite"
TASKS = "work/tasks"
STAGES = "stages"
PURGED_SOURCES = "purge/sources"
"""The tag with the files that have held what was purged."""
PURGE = "work/purge.json"
JOBS = "jobs/runs"
INPUTS = "jobs/inputs"
RENAME = "work/rename.json"

ENTITIES = "entities.ftm.json"
STATEMENTS_CSV = "exports/statements.csv"
STATISTICS = "exports/statistics.json"
DOCUMENTS = "exports/documents.csv"
GRAPH = "exports/graph.cypher"
DELTAS = "exports/deltas"
DELTA_INDEX = "exports/delta.json"

RESERVED = {VERSIONS, "locks", "tags", "queue", "jobs", "resolver"}


def lock(name: str) -> str:
    return f"locks/{TENANT}/{name}"


def tag(name: str) -> str:
    return f"tags/{TENANT}/{name}.json"


def queue(name: str) -> str:
    return f"queue/{TENANT}/{name}"


def partition(origin: str) -> str:
    """A colon is written as Spark writes it, since Hadoop's paths can't hold one."""
    return f"origin={origin.replace(':', '%3A')}"


def manifest(name: str) -> str:
    return f"{VERSIONS}/manifests/{name}.json"


def translog_commit(version: int) -> str:
    return f"{DELTA_LOG}/{version:020}.json"


def translog_checkpoint(version: int) -> str:
    return f"{DELTA_LOG}/{version:020}.checkpoint.parquet"


def archived(checksum: str) -> str:
    return f"{ARCHIVE}/{checksum[:2]}/{checksum[2:4]}/{checksum[4:6]}/{checksum}"


def blob(checksum: str) -> str:
    return f"{archived(checksum)}/blob"


def mapping(checksum: str) -> str:
    return f"{MAPPINGS}/{checksum}/mapping.yml"


def editions(source: str) -> str:
    return f"{SOURCES}/{source}/editions.json"


def source_mapping(source: str, checksum: str) -> str:
    return f"{SOURCES}/{source}/{checksum}.yml"


def delta(version: str) -> str:
    return f"{DELTAS}/{version}/entities.delta.json"


def delta_list(version: str) -> str:
    return f"{DELTAS}/{version}/delta.json"


def links(fingerprint: str) -> str:
    return f"{LINKS}/{fingerprint}.parquet"


def hashes(version: str) -> str:
    return f"{HASHES}/{version}.parquet"


def documents(version: str) -> str:
    return f"{HASHES}/{version}.documents.parquet"


def last_build(table: str) -> str:
    return f"{HASHES}/last.{table}.parquet"


def in_history(key: str) -> str:
    """Where a statement file lies once compaction has moved it."""
    return HISTORY + key.removeprefix(STATEMENTS) if key.startswith(f"{STATEMENTS}/") else key
