"""xref on people and companies with planted duplicates, beside nomenklatura's own."""

import json
import random
import sqlite3
from contextlib import closing
from itertools import accumulate

from benchmarks import harness
from benchmarks.harness import Row

ENTITIES = 100_000
DUPLICATE_SHARE = 0.05
CHANGES = ("typo", "name order", "transliteration", "legal form")

GIVEN = """Maria John Anna David Elena Michael Sarah Peter Laura Thomas Fatima James Sofia Daniel Emma Robert Julia
Ahmed Clara Martin Nadia Carlos Ingrid Stefan Lucia Omar Helen Marco Katrin Pierre Amira Henrik Paula Victor Yasmin
Oliver Teresa Mehmet Greta Antonio Leila Patrick Monika Samuel Irene Jorge Alice Felix Naomi Bruno""".split()  # noqa: SIM905
RUSSIAN_GIVEN = """Александр Сергей Дмитрий Андрей Алексей Михаил Юрий Евгений Николай Владимир Игорь Фёдор Вячеслав
Григорий Анатолий Яков Максим Валерий Георгий Василий""".split()  # noqa: SIM905
ONSETS, VOWELS = [*"bdfghklmnprstvwz", "br", "ch", "st", "tr", "sch"], [*"aeiouaeio", "ei", "ü", "é"]
TRADES = ["Trading", "Capital", "Logistics", "Energy", "Shipping", "Consulting", "Mining", "Foods", "Invest", "Media"]
FORMS = [
    ("Ltd", "Limited"),
    ("GmbH", "Gesellschaft mit beschränkter Haftung"),
    ("LLC", "Limited Liability Company"),
    ("S.A.", "SA"),
    ("Inc.", "Incorporated"),
    ("B.V.", "BV"),
]
COUNTRIES = ["de", "gb", "cy", "us", "pa", "fr", "ae", "ch", "nl", "ua"]
CYRILLIC = "абвгдеёжзийклмнопрстуфхцчшщыьэюя"
SCHEMES = [
    dict(zip(CYRILLIC, spellings.split(","), strict=True))
    for spellings in (
        "a,b,v,g,d,e,yo,zh,z,i,y,k,l,m,n,o,p,r,s,t,u,f,kh,ts,ch,sh,shch,y,,e,yu,ya",  # English
        "a,b,v,g,d,e,e,zh,z,i,i,k,l,m,n,o,p,r,s,t,u,f,kh,ts,ch,sh,shch,y,,e,iu,ia",  # passports
        "a,b,w,g,d,e,jo,sch,s,i,j,k,l,m,n,o,p,r,s,t,u,f,ch,z,tsch,sch,schtsch,y,,e,ju,ja",  # German
    )
]


class Register:
    """Made-up entities. Some names are common, so that there are namesakes who are not duplicates."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.surnames = [self.word() for _ in range(30_000)]
        self.weights = list(accumulate(1 / (rank + 50) for rank in range(len(self.surnames))))

    def word(self):
        pick = self.random.choice
        return ("".join(pick(ONSETS) + pick(VOWELS) for _ in range(pick([2, 3, 3]))) + pick(["", *"nrslt"])).title()

    def russian_name(self):
        pick = self.random.choice
        stem = "".join(pick("бвгджзклмнпрстфхцчш") + pick("аеиоуаеиоя") for _ in range(2)) + pick("клмнрт")
        return f"{pick(RUSSIAN_GIVEN)} {stem.title()}{pick(['ов', 'ин', 'ский', 'енко', 'ович'])}"

    def date(self, first, last):
        return f"{self.random.randint(first, last)}-{self.random.randint(1, 12):02}-{self.random.randint(1, 28):02}"

    def entity(self, kind):
        pick = self.random.choice
        surname = self.random.choices(self.surnames, cum_weights=self.weights)[0]
        if kind == "company":
            return "Company", {
                "name": f"{surname} {pick([pick(TRADES), self.word(), self.word()])} {pick(FORMS)[0]}",
                "jurisdiction": pick(COUNTRIES),
                "incorporationDate": self.date(1980, 2025),
                "registrationNumber": f"HR{self.random.randrange(10**9):09}",
            }
        name = self.russian_name() if kind == "russian" else f"{pick(GIVEN)} {surname}"
        return "Person", {"name": name, "birthDate": self.date(1930, 2000), "nationality": pick(COUNTRIES)}

    def typo(self, word):
        at, letter = self.random.randrange(len(word) - 1), self.random.choice("abcdefghiklmnoprstuvw")
        middles = [letter + word[at + 1], word[at + 1], word[at + 1] + word[at], word[at] + letter + word[at + 1]]
        return (word[:at] + self.random.choice(middles) + word[at + 2 :]).title()

    def changed(self, name, change):
        words = name.split()
        if change == "typo":
            at = self.random.randrange(2)
            return " ".join([*words[:at], self.typo(words[at]), *words[at + 1 :]])
        if change == "name order":
            return self.random.choice(["{1} {0}", "{1}, {0}"]).format(*words)
        if change == "transliteration":
            return name.lower().translate(str.maketrans(self.random.choice(SCHEMES))).title()
        long_form = dict(FORMS)[words[-1]]
        return " ".join(words[:-1] + self.random.choice([[long_form], [long_form], []]))

    def duplicate(self, properties, change):
        """A copy never has exactly the same name, and often lacks the values that would give it away."""
        kept = {"birthDate": 0.7, "incorporationDate": 0.5, "registrationNumber": 0.3}
        copy = {prop: value for prop, value in properties.items() if self.random.random() < kept.get(prop, 0.8)}
        return copy | {"name": self.changed(properties["name"], change)}


def planted(count, seed):
    """`count` entities, and the change that was made for each pair of duplicates among them."""
    register, entities, truth = Register(seed), [], {}
    pick = register.random.choice
    kinds = dict(zip(CHANGES, [["person", "company"], ["person", "russian"], ["russian"], ["company"]], strict=True))

    def add(schema, properties):
        id_ = f"{register.random.getrandbits(64):016x}"
        entities.append({"id": id_, "schema": schema, "properties": {k: [v] for k, v in properties.items()}})
        return id_

    for _ in range(int(count * DUPLICATE_SHARE)):
        change = pick(CHANGES)
        schema, properties = register.entity(pick(kinds[change]))
        truth[frozenset([add(schema, properties), add(schema, register.duplicate(properties, change))])] = change
    while len(entities) < count:
        add(*register.entity(pick(["person", "person", "russian", "company", "company"])))
    register.random.shuffle(entities)
    return entities, truth


def quality(pairs, truth):
    """Recall and precision."""
    hits = len(truth.keys() & pairs)
    return hits / len(truth), hits / max(len(pairs), 1)


def _peer_pairs(database):
    with closing(sqlite3.connect(database)) as connection:
        rows = connection.execute("SELECT source, target, score FROM resolver").fetchall()
    return {frozenset(row[:2]): row[2] for row in rows}


def run():
    folder = harness.fresh("xref")
    entities, truth = planted(ENTITIES, harness.SEED)
    (folder / "register.json").write_text("".join(json.dumps(entity) + "\n" for entity in entities))
    places = {"WORK": folder, "LAKEHOUSE_URI": folder / "lake", "NOMENKLATURA_DB_URL": f"sqlite:///{folder}/peer.db"}
    # The peer starts from the file, so our time includes the import.
    ours = harness.timed(
        'cd "$WORK"; lakehouse import register register.json; lakehouse xref register > found.json', **places
    )
    # The peer stops at its limit, so it gets room for twice the duplicates.
    peer = harness.timed(f'cd "$WORK"; nomenklatura xref register.json --limit {2 * len(truth)}', **places)
    yield harness.versus(f"Import and xref {ENTITIES:,} entities", ours, peer, "nomenklatura xref", 3)

    lines = map(json.loads, (folder / "found.json").read_text().splitlines())
    found = {frozenset([line["left"]["id"], line["right"]["id"]]): line["score"] for line in lines}
    theirs = _peer_pairs(folder / "peer.db")
    (recall, precision), (peer_recall, peer_precision) = quality(found.keys(), truth), quality(theirs.keys(), truth)
    work = f"xref recall of {len(truth):,} planted duplicates"
    yield Row(work, f"{recall:.1%}", f"nomenklatura xref: {peer_recall:.1%}", f"{recall:.1%}", "95%", recall >= 0.95)
    yield Row("xref precision of all candidates", f"{precision:.1%}", f"nomenklatura xref: {peer_precision:.1%}")
    best = [quality(set(sorted(pairs, key=pairs.get)[-len(truth) :]), truth)[1] for pairs in (found, theirs)]
    yield Row(f"xref precision of the best {len(truth):,}", f"{best[0]:.1%}", f"nomenklatura xref: {best[1]:.1%}")
