"""Every path in a lake. All are relative, so a copied dataset folder works anywhere."""

TENANT = "lakehouse"

# In the lake's folder, and in each dataset's.
CONFIG = "config.yml"
INDEX = "index.json"
FORMAT = "format.json"
VERSIONS = "versions"
LOCK = ".LOCK"
STAGING = ".staging"
JUDGEMENTS = "resolver/judgements"

ARCHIVE = "archive"
MAPPINGS = "mappings"
STATEMENTS = "entities/statements"
TRANSLOG = "entities/translog"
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
SEARCH = "search/index.sqlite"
SHARDS = "work/shards"
JOBS = "jobs/runs"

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
    return f"origin={origin}"


def translog_commit(version: int) -> str:
    return f"{TRANSLOG}/_delta_log/{version:020}.json"


def archived(checksum: str) -> str:
    return f"{ARCHIVE}/{checksum[:2]}/{checksum[2:4]}/{checksum[4:6]}/{checksum}"


def blob(checksum: str) -> str:
    return f"{archived(checksum)}/blob"


def mapping(checksum: str) -> str:
    return f"{MAPPINGS}/{checksum}/mapping.yml"


def delta(version: str) -> str:
    return f"{DELTAS}/{version}/entities.delta.json"


def links(fingerprint: str) -> str:
    return f"{LINKS}/{fingerprint}.parquet"


def hashes(version: str) -> str:
    return f"{HASHES}/{version}.parquet"


def documents(version: str) -> str:
    return f"{HASHES}/{version}.documents.parquet"
