"""What is found in a text, by the real models."""

import pytest

from lakehouse_assets.sources.analyze import passages, patterns, reader

IBAN = "DE89370400440532013000"


def read(text):
    return reader.read({}, [text], [None])[0]


def test_countries_are_countries_and_no_people():
    found = read("Goods went from Sweden to the United States of America.")
    assert (found["countries"], found["people"], found["organizations"]) == (["se", "us"], [], [])


def test_countries_are_found_in_the_language_of_the_text():
    assert read("Die Ware ging von Schweden über die Niederlande nach Zypern.")["countries"] == ["cy", "nl", "se"]


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Der Vertrag wurde gestern unterschrieben.", "de"),
        ("Договор был подписан вчера вечером.", "ru"),
        ("THE CONTRACT WAS SIGNED BY BOTH PARTIES YESTERDAY", "en"),
        ("12 34 56\n78 90", None),
        ("Deckblatt und Inhaltsverzeichnis. " * 20 + "The contract was signed by both parties. " * 400, "en"),
    ],
    ids=["german", "russian", "capitals", "digits", "cover page"],
)
def test_language(text, language):
    assert read(text)["language"] == language


@pytest.mark.parametrize(
    "name",
    [
        "Northwind Trading Ltd",
        "Müller Bau GmbH & Co. KG",
        "Harbor Freight Lines, Inc.",
        "Kestrel Shipping Co., Ltd",
        "Inversiones Brisa S.A.",
        "Bank of Cyprus",
        "ООО «Ромашка»",
    ],
)
def test_a_company_is_found_whole(name):
    found = read(f"The money was paid to {name} in the spring of that year.")
    assert (found["organizations"], found["people"]) == ([name], [])


def test_a_person_is_found_without_title_and_in_the_original_case():
    found = read("Yesterday Angela McAllister met Finance Minister Jean-Luc van der Berg at the office.")
    assert found["people"] == ["Angela McAllister", "Jean-Luc van der Berg"]


@pytest.mark.parametrize(
    ("text", "people", "organizations"),
    [
        ("Siemens declined to comment on the payment.", [], ["Siemens"]),
        ("Merkel said that the talks had failed.", ["Merkel"], []),
        ("Das teilte die US-Börsenaufsicht am Montag mit.", [], ["US-Börsenaufsicht"]),
        ("Об этом сообщило Бюро финансовых расследований.", [], ["Бюро финансовых расследований"]),
        ("Об этом заявило Министерство обороны Украины.", [], ["Министерство обороны Украины"]),
        ("12. Governing Law", [], []),
        ("1. Thomas Richardson\n2. Mary Jane Hill", ["Mary Jane Hill", "Thomas Richardson"], []),
        ("Rose Hill met Will Baker and Mark Price at the office.", ["Mark Price", "Rose Hill", "Will Baker"], []),
        ("The talks were led by John Major that year.", ["John Major"], []),
    ],
)
def test_the_rules_keep_the_right_names_that_the_model_marks(text, people, organizations):
    found = read(text)
    assert (found["people"], found["organizations"]) == (people, organizations)


def test_words_that_open_a_sentence_are_no_names():
    found = read("Please see below. Attached is the invoice. Thanks again. Remember to sign it on Tuesday.")
    assert (found["people"], found["organizations"]) == ([], [])


def test_the_lines_of_a_signature_are_not_one_name():
    found = read("The papers are on their way.\n\nBest regards,\nThomas Richardson\nNorthwind Trading Ltd\n")
    assert (found["people"], found["organizations"]) == (["Thomas Richardson"], ["Northwind Trading Ltd"])


def test_a_name_that_wraps_to_the_next_line_is_one_name():
    found = read("The contract for the new harbour was signed by Thomas\nRichardson on the same day.")
    assert found["people"] == ["Thomas Richardson"]


@pytest.mark.parametrize("words", range(5, 12))
def test_a_name_across_a_chunk_boundary_is_found_once(monkeypatch, words):
    monkeypatch.setattr(passages, "_WORDS", words)
    text = f"In Paris and in Rome and in Oslo we met Thomas Richardson in Bern, with {IBAN[:8]} {IBAN[8:]} in hand."
    assert len(list(passages.passages(text, ()))) > 1
    found = read(text)
    assert (found["people"], found["ibans"]) == (["Thomas Richardson"], [IBAN])


@pytest.mark.parametrize(
    "written",
    [
        "DE89 3704 0044 0532 0130 00",
        "de89 3704 0044 0532 0130 00",
        "IBAN:DE89-3704-0044-0532-0130-00,",
        f"IBAN{IBAN}BIC COBADEFF",
        "DE89\u00a03704\u00a00044\n0532 0130 00 BIC COBADEFFXXX",
        "DE 89 37040044 0532013000 2024",
    ],
)
def test_an_iban_is_found_as_people_write_it(written):
    assert [iban for iban, _, _ in patterns.ibans(f"Pay to {written} today")] == [IBAN]


@pytest.mark.parametrize(
    "written", ["DE00370400440532013000", f"{IBAN}7", IBAN[:-1], f"9{IBAN}", "XX89370400440532013000"]
)
def test_what_only_looks_like_an_iban_is_none(written):
    assert list(patterns.ibans(written)) == []


def test_two_ibans_in_a_row_are_both_found():
    found = patterns.ibans("GB82 WEST 1234 5698 7654 32 NL91ABNA0417164300")
    assert [iban for iban, _, _ in found] == ["GB82WEST12345698765432", "NL91ABNA0417164300"]


def test_email_addresses():
    text = "Ask <Ana.O'Neil+x@Example.org>, bo [at] example [dot] com, or info@müller.de. Not logo@2x.png or @home."
    assert patterns.emails(text) == {"ana.o'neil+x@example.org", "bo@example.com", "info@müller.de"}


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("Ring +44 (0)20 7946 0958 or 0049 30 123456-78.", ["+442079460958", "+493012345678"]),
        ("Bitte rufen Sie uns morgen an, Tel.: 030 / 1234 5678.", ["+493012345678"]),
        ("Our office in the United States is open, call (202) 456-1111.", ["+12024561111"]),
        ("Die Rechnung 03012345678 vom 01.02.2024 über 1.234.567,00 ist offen.", []),
        ("Please pay to DE89 3704 0044 0532 0130 00 today.", []),
    ],
)
def test_phone_numbers(text, numbers):
    assert read(text)["phones"] == numbers


@pytest.mark.parametrize(
    "text", ["A" * 300_000, "1 " * 50_000, "a@" * 50_000, " \n", "Ltd , Ltd . ( ) Bank of \x00 AG &"], ids=range(5)
)
def test_odd_text_gives_no_people(text):
    assert read(text)["people"] == []


def test_the_cells_of_a_table_are_read_apart():
    found = read("name,code,country,company\nThomas Richardson,SWE,Sweden,Northwind Trading Ltd\nTotal,CYP,Cyprus,\n")
    assert (found["people"], found["organizations"]) == (["Thomas Richardson"], ["Northwind Trading Ltd"])
    assert found["countries"] == ["cy", "se"]
