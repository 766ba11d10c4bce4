"""Closed classes of words that say what kind of name they stand in. No list here holds a name."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Compared without full stops, and in this very case: "AG" is a legal form, but "as" and "Sa" are not.
LEGAL_FORMS = _words("""
    Ltd LTD Limited LIMITED Inc INC Incorporated Corp CORP Corporation Co LLC LLP LP PLC Plc plc Pty Pte Pvt PVT
    GmbH GMBH mbH AG KG KGaA OHG GbR UG eV eG SE SA SAS SARL Sarl Sàrl SCI SL SLU SpA Srl SRL Ltda Lda SAU
    BV NV VOF BVBA AB ASA ApS A/S Oy Oyj OÜ UAB SIA Kft Zrt Nyrt sro doo AŞ Bhd FZE FZCO DMCC JSC PJSC OJSC CJSC
""")
LEADING_FORMS = _words("ООО ОАО ЗАО ПАО АО ТОВ ПАТ ТОО OOO OAO ZAO PAO UAB SIA PT JSC PJSC OJSC CJSC")
ANY_FORMS = LEGAL_FORMS | LEADING_FORMS

# The head of an English name comes last, or before "of". In other languages it comes first.
INSTITUTIONS = _words("""
    academy administration agency airlines airways alliance army assembly associates association authority bank
    board brotherhood bureau capital casino center centre church clinic club coalition college command commission
    committee company confederation congress consortium consulting cooperative corps council department division
    embassy enterprises federation foundation fund group holding holdings hospital hotel industries institute
    institution insurance investments laboratories laboratory logistics ministry motors museum navy
    orchestra organisation organization parliament partners partnership party police press railroad railway
    railways records regiment school senate services society solutions studios systems technologies trading
    tribunal trust union university ventures works
""")
LEADING_INSTITUTIONS = _words("""
    club akademie bundesamt bundesanstalt bundesministerium gesellschaft hochschule institut ministerium partei
    sparkasse stiftung universität verband verein verlag agence banque compagnie fondation groupe ministère parti
    société université agencia asociación banco compañía fundación grupo ministerio partido sociedad universidad
    banca fondazione gruppo ministero società università companhia fundação ministério universidade stichting
    universiteit vereniging банк институт министерство партия университет фонд
""")
# German nouns that stand before a company: "die Firma Müller GmbH".
DESCRIPTORS = _words("firma gruppe hersteller klub konzern unternehmen verein zeitung")

# The last word of the name of a place, an event or a work.
THINGS = _words("""
    act agreement airport article avenue award awards boulevard building canal championship championships
    classic contest contract county creek cup district dock edition festival games island junction medal mountain
    mountains olympics plan pond prize report reservoir river road square stadium
    station tour tournament treaty trophy valley war
    allee finale gesetz liga meisterschaft platz pokal preis serie strasse straße vertrag
""")

# Offices, ranks and kinship: they stand next to a name, and are no part of it.
TITLES = _words("""
    mr mrs ms miss mx dr prof professor sir dame hon rev reverend president chairman chairwoman chair
    director minister secretary senator sen governor gov mayor judge ambassador chancellor ceo cfo coo leader
    manager officer chief attorney analyst consultant engineer assistant associate executive counsel accountant
    coach general gen colonel col major captain capt lieutenant lt sergeant sgt admiral commander
    herr herrn frau präsident präsidentin kanzler kanzlerin direktor geschäftsführer bürgermeister trainer
    sohn tochter vater mutter bruder schwester ehefrau ehemann monsieur madame mme maître señor señora sr sra doña
    signor signora dott senhor senhora dhr mevrouw
""")
# What letters and mails put before or after a name.
FORMULAS = _words("""
    dear hi hello thanks thank regards sincerely cheers attn attention subject sent cc bcc re fw fwd ps tel fax
    phone mobile email e-mail mail date signed attached am pm iban bic vat titular betreff hallo liebe lieber
    yes ok please asap fyi yesterday today tomorrow gestern heute
""")
PARTICLES = _words("al el bin bint ibn ben van von vom zu zur der den de del della di da das do dos du la le ten ter y")
LINKS = _words("of for and & the de des du der für und del di")

# What shows that a noun follows, and so is no part of a company's name.
DETERMINERS = {
    "en": _words("the a an"),
    "de": _words("""
        der die das dem den des ein eine einem einen einer eines im am zum zur beim vom ins
        sein seine seinem seinen seiner ihr ihre ihrem ihren ihrer
    """),
    "fr": _words("le la les un une du au aux"),
    "es": _words("el la los las un una del al"),
    "nl": _words("het een"),
}
