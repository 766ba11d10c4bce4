"""Mail as programs write it, and the network that it makes."""

import base64
import struct
from email.message import EmailMessage

import pytest

from lakehouse_assets.sources.ingest.formats import mail_headers
from lakehouse_assets_tests.sources.test_ingest import documents
from lakehouse_assets_tests.sources.test_ingest_formats import compound_file, ingested
from lakehouse_assets_tests.sources.test_ingest_packages import members, read
from lakehouse_assets_tests.support import build, configure, current, entity, exported, holders

HEAD = b"From: Nora <nora@example.org>\nMIME-Version: 1.0\n"
PLAIN = HEAD + "Subject: Grüße\n\nSome words.\n".encode()


def mail():
    message = EmailMessage()
    message["From"], message["To"] = "Jörg Roth <j@example.org>", '"Lee, Ann" <a@example.org>, b@example.org'
    message["Subject"], message["Date"] = "Grüße", "Tue, 03 Mar 2020 10:00:00 +0100"
    message.set_content("See the contract.")
    message.add_alternative('<p onclick="x()">See the <b>contract</b>.<img src="http://t.example"></p>', subtype="html")
    message.add_attachment(b"Signed in Riga", "application", "octet-stream", filename="Vertrag ä.txt")
    return message.as_bytes()


def outlook():
    def storage(padding, values, **inner):
        typed = {f"{key:04X}{0x102 if isinstance(value, bytes) else 0x1F:04X}": value for key, value in values.items()}
        listing = bytes(padding) + b"".join(struct.pack("<I12x", int(tag, 16)) for tag in typed)
        streams = {
            f"__substg1.0_{tag}": v if isinstance(v, bytes) else v.encode("utf-16-le") for tag, v in typed.items()
        }
        return {"__properties_version1.0": listing, **streams, **inner}

    forwarded = {"__substg1.0_3701000D": storage(24, {0x37: "Earlier", 0x1000: "The first offer"})}
    parts = {
        "__attach_version1.0_#00000000": storage(8, {0x3707: "terms.txt", 0x3701: b"Thirty days"}),
        "__attach_version1.0_#00000001": storage(8, {0x3707: "earlier"}, **forwarded),
        "__recip_version1.0_#00000000": storage(8, {0x3001: "Ann", 0x39FE: "ann@example.org"}),
    }
    return compound_file(storage(32, {0x37: "Offer", 0x1000: "As agreed"}, **parts))


def winmail():
    def item(level, key, data):
        return struct.pack("<BII", level, key, len(data)) + data + struct.pack("<H", sum(data) & 0xFFFF)

    head = struct.pack("<IH", 0x223E9F78, 1) + item(1, 0x69007, struct.pack("<II", 1251, 0))
    return (
        head
        + item(2, 0x69002, bytes(14))
        + item(2, 0x18010, "Акт.txt\0".encode("cp1251"))
        + item(2, 0x6800F, b"Signed")
    )


def test_mail_has_its_headers_one_body_and_its_attachments_also_from_outlook(tmp_path):
    found = documents(ingested(tmp_path, {"mail.eml": mail(), "offer.msg": outlook(), "winmail.dat": winmail()}))
    message = found["mail.eml"]
    assert message.get("sender") == ["Jörg Roth <j@example.org>"]
    assert sorted(message.get("to")) == ["Lee, Ann <a@example.org>", "b@example.org"]
    assert message.get("subject") + message.get("date") == ["Grüße", "2020-03-03T09:00:00"]
    assert message.get("bodyText") + message.get("bodyHtml") == ["See the contract.", "<p>See the <b>contract</b>.</p>"]
    assert found["offer.msg"].get("subject") + found["offer.msg"].get("to") == ["Offer", "Ann <ann@example.org>"]
    for name, parent, text in [
        ("Vertrag ä.txt", "mail.eml", "Signed in Riga"),
        ("terms.txt", "offer.msg", "Thirty days"),
        ("earlier.eml", "offer.msg", "The first offer"),
        ("Акт.txt", "winmail.dat", "Signed"),
    ]:
        assert found[name].get("parent") + found[name].get("bodyText") == [found[parent].id, text]


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + PLAIN,
        b"\r\n" + PLAIN.replace(b"\n", b"\r\n"),
        PLAIN.replace(b"\n", b"\r"),
        PLAIN.replace(b"Some", b"\x1b[32mSome\x1b[0m"),
        PLAIN.decode().encode("utf-16"),
        HEAD + b"Content-Type: text/plain; charset=latin1\nSubject: Gr\xfc\xdfe\n\nSome words.",
        HEAD + b"Subject: =?utf-8?Q?Gr=C3?=\n =?UTF-8?Q?=BC=C3=9Fe?=\n\nSome words.",
        b"%d   \n" % len(PLAIN) + PLAIN + b'<?xml version="1.0"?>\n<plist version="1.0"><dict/></plist>',
    ],
)
def test_a_mail_is_the_same_however_it_was_saved(tmp_path, data):
    content = read(tmp_path, data)
    assert (content.properties["subject"], content.properties["from"]) == (["Grüße"], ["Nora <nora@example.org>"])
    assert (content.text, content.error) == ("Some words.", "")


@pytest.mark.parametrize(
    ("label", "real", "text"),
    [
        ("gb2312", "gbk", "王堃的合同"),
        ("ks_c_5601-1987", "cp949", "계약서 똠방"),
        ("iso-8859-1", "utf-8", "Grüße €"),
        ("x-unknown", "koi8-r", "Директор компании подписал договор"),
    ],
)
def test_text_is_read_in_the_character_set_that_it_really_has(tmp_path, label, real, text):
    subject = f"Subject: =?{label}?B?{base64.b64encode(text.encode(real)).decode()}?=\n"
    content = read(
        tmp_path, HEAD + f"{subject}Content-Type: text/plain; charset={label}\n\n".encode() + text.encode(real)
    )
    assert [content.text] == content.properties["subject"] == [text]


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("a@x.org; b@x.org;c@x.org", [("", "a@x.org"), ("", "b@x.org"), ("", "c@x.org")]),
        ("Lee, Ann <a@x.org>, Bo <b@x.org>", [("Lee, Ann", "a@x.org"), ("Bo", "b@x.org")]),
        ("a@x.org (Ann Lee)", [("Ann Lee", "a@x.org")]),
        ("Board: a@x.org, 'b@x.org';", [("", "a@x.org"), ("", "b@x.org")]),
        ("undisclosed-recipients:;", []),
        ('"ceo@bank.org" <o\'neil@x.org>', [("ceo@bank.org", "o'neil@x.org")]),
        ("Ann Lee [mailto:a@x.org]; Bo", [("Ann Lee", "a@x.org"), ("Bo", "")]),
        ('"Lee, Ann" </O=ACME/CN=ALEE>, "Bo" <b@x.org>', [("Lee, Ann", ""), ("Bo", "b@x.org")]),
        ('"Carl Dean", d@x.org', [("Carl Dean", ""), ("", "d@x.org")]),
        ("Ann Lee/HOU/ECT@ECT, Kim Lee/HOU/ECT@ECT", [("Ann Lee/HOU/ECT@ECT", ""), ("Kim Lee/HOU/ECT@ECT", "")]),
        ("=?utf-8?q?M=C3=BCller=2C_J?= <j@x.org>", [("Müller, J", "j@x.org")]),
    ],
)
def test_recipients_are_read_as_programs_list_them(header, expected):
    assert list(mail_headers.mailboxes(header)) == expected


def test_a_date_is_read_in_any_spelling_or_is_the_first_servers(tmp_path):
    headers = ["Date: 3 Mar 20 10:00 GMT+01:00", "Date: 2020-03-03 09:00:00", "Date: Tuesday, March 3, 2020 9:00:00 AM"]
    headers += ["Date: soon\nReceived: by b; 4 Mar 2020 09:00:00 +0000\nReceived: by a; 3 Mar 2020 09:00:00 +0000"]
    files = {f"{number}.eml": HEAD + f"{header}\n\nText".encode() for number, header in enumerate(headers)}
    dates = [mail.first("date") for mail in ingested(tmp_path, files).entities("Email")]
    assert [date[:16] for date in dates] == ["2020-03-03T09:00"] * 4


def test_all_that_a_mail_says_is_kept_and_plain_text_stays_text(tmp_path):
    parts = b"--b\n\nView as HTML.\n--b\nContent-Type: text/html\n\n<a href='http://pay.example'>Pay</a>\n"
    head = HEAD + b"Reply-To: other@example.org\nContent-Type: multipart/alternative; boundary=b\n\n"
    content = read(tmp_path, head + parts)
    assert content.text == "View as HTML.\nPay\nhttp://pay.example\n\nReply-To: other@example.org"
    assert content.error == "The mail is cut short."
    content = read(tmp_path, HEAD + b"\n<script>\nbegin 644 a.txt\n#86)C\n`\nend\n")
    assert (content.properties["bodyHtml"], members(content)) == (["&lt;script&gt;"], {"a.txt": b"abc"})


MIXED = b"Content-Type: multipart/mixed; boundary=b\n\n"


@pytest.mark.parametrize(
    ("rest", "text"),
    [
        (b"Content-Transfer-Encoding: base64\n\nSGVsbG8gdGhlcmU=\n\n-- \nA footer", "Hello there\n\n-- \nA footer"),
        (MIXED + b"Before\n--b\n\nYes.\n--b\n\nYes.\n--b--\nAfter", "Yes.\n\nYes.\n\nBefore\nAfter"),
        (b"Content-Type: text/html\n\n<p>Hi</p><!--[if mso]><p>In Outlook</p><![endif]-->", "Hi\nIn Outlook"),
    ],
)
def test_what_stands_around_a_body_is_kept(tmp_path, rest, text):
    assert read(tmp_path, HEAD + rest).text == text


def test_an_attachment_is_read_as_its_mail_says_it_is_encoded(tmp_path):
    named = b"--b\nContent-Type: text/plain; charset=windows-1254; name=a.txt\n\n" + "Şükrü Ağa".encode("cp1254")
    inner = b"\n--b\nContent-Type: message/rfc822; name=b.eml\nContent-Transfer-Encoding: quoted-printable\n\n"
    inner += HEAD + b"Content-Type: text/plain; charset=3Dutf-8\n\nGr=C3=BC=\n=C3=9Fe\n--b--"
    found = documents(ingested(tmp_path, {"mail.eml": HEAD + MIXED + named + inner}))
    assert found["a.txt"].get("bodyText") + found["b.eml"].get("bodyText") == ["Şükrü Ağa", "Grüße"]
    assert found["a.txt"].get("mimeType") == ["text/plain"]


def test_a_mailbox_is_cut_only_where_a_mail_begins(tmp_path):
    first, envelope = HEAD + b"\nText\n\nFrom 10:00 on, more.\nPlace: Riga\n", b"From a@b Tue Mar  3 10:00:00 2020\n"
    others = [
        envelope + PLAIN,
        b"From \r\n" + PLAIN,
        b"From a@b on Tuesday\n" + (received := b"Received: by a\n" + PLAIN),
    ]
    found = members(read(tmp_path, b"\n".join([envelope + first, *others])))
    assert found == {"1.eml": first, "2.eml": PLAIN, "3.eml": PLAIN, "4.eml": received}


@pytest.fixture
def thread(tmp_path):
    files = {
        "1.eml": b"From: Ann Lee <Ann@example.org>\nTo: bo@example.org\nMessage-ID: <1@x>\n\nFirst",
        "2.eml": b"From: Bo Rand <bo@example.org>\nTo: ann@example.org\nCc: Zed Quill <zq@example.org>\n"
        b"Message-ID: <2@x>\nIn-Reply-To: Your mail <1@x>\n\nSecond",
        "3.eml": b"From: ann@example.org\nMessage-ID: <3@x>\nReferences: <1@x> <2@x>\n\nThird",
    }
    return ingested(tmp_path, files, "analyze: {enabled: false}")


def network(dataset):
    found = {each.id: each for each in dataset.entities()}
    people = {it.first("email"): it.get("name") for it in found.values() if it.id.startswith("address-")}
    replies = {
        it.first("fileName"): [found[id_].first("fileName") for id_ in it.get("inReplyToEmail")]
        for it in found.values()
        if it.has("inReplyToEmail", quiet=True)
    }
    return people, replies


def test_an_address_is_one_person_and_a_delete_takes_along_what_only_that_mail_gave(thread):
    people = {"ann@example.org": ["Ann Lee"], "bo@example.org": ["Bo Rand"], "zq@example.org": ["Zed Quill"]}
    assert network(thread) == (people, {"2.eml": ["1.eml"], "3.eml": ["2.eml"]})
    first, second = (documents(thread)[name] for name in ("1.eml", "2.eml"))
    assert first.get("recipients") == second.get("emitters") and first.first("emitters") in second.get("recipients")
    before = current(thread)
    thread.delete(second.id)
    build(thread, "ingested", "linked")
    assert network(thread) == ({"ann@example.org": ["Ann Lee"], "bo@example.org": []}, {})
    thread.undo()
    build(thread, "ingested", "linked")
    assert current(thread) == before


def test_a_purged_mail_leaves_nothing_of_those_whom_only_it_named(thread, lake):
    (zed,) = thread.entities("Person", properties={"email": "zq@example.org"})
    thread.import_entities([entity(zed.id, alias="Zedekiah")])
    assert not thread.purge(documents(thread)["2.eml"].id).traces
    assert network(thread) == ({"ann@example.org": ["Ann Lee"], "bo@example.org": []}, {})
    assert not any(holders(lake, word) for word in ("Quill", "zq@", "Rand", "Zedekiah"))


def test_an_address_goes_with_its_purged_owner_and_no_new_mail_brings_it_back(thread, tmp_path):
    thread.import_entities([entity("zed", name="Zebedee Q", email="zq@example.org")])
    done = thread.purge("zed")
    assert any("Zed Quill" in line for line in done.erased) and "2.eml" in done.sources[0]
    (tmp_path / "4.eml").write_bytes(b"From: zq@example.org\nMessage-ID: <4@x>\n\nFourth")
    thread.add(tmp_path / "4.eml")
    build(thread, "archive", "ingested", "linked")
    assert "zq@example.org" not in network(thread)[0] and not documents(thread)["4.eml"].has("emitters")


def test_a_public_dataset_shows_nothing_of_a_private_one_that_has_the_same_address(thread, lake, tmp_path):
    (tmp_path / "open.eml").write_bytes(b"From: Open Name <zq@example.org>\nMessage-ID: <5@x>\n\nOpen")
    lake.dataset("open").add(tmp_path / "open.eml")
    configure(lake.dataset("open"), "analyze: {enabled: false}\npublish: {catalog: true}")
    configure(thread, "analyze: {enabled: false}\npublish: {catalog: false}")
    assert not lake.make().warnings
    people = [it for it in exported(lake.dataset("open")).values() if it["schema"] == "Person"]
    assert [it["properties"]["name"] for it in people] == [["Open Name"]]
