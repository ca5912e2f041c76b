"""Tell a description that a camera or a program wrote from one that a person did."""

import re

_STRUCTURED = re.compile(r"""(?s)\{\s*(["'].*)?\}|\[\s*[\[{"\d].*[\]}"\d]\s*\]|<.*>""")  # JSON or XML
_SETTING = re.compile(r"[\w.-]+ ?=.*|[\w .-]+: ?[-(\[]?(\d[^a-zA-Z]*|null|true|false)")
_STOCK = re.compile(
    r"""(?ix)
      (?-i:([A-Z]{2,}\s){0,2}) digital\s(still\s?)?(camera|image)(\s[\w-]*\d[\w-]*)? | sony\sdsc | hellomoto
    | samsung(\s(csc|camera\spictures|techwin.*|digimax.*))? | (back|front)\scamera | my\sbeautiful\spicture
    | dcim[\\/].* | default | screenshot | untitled | (binary|user)\scomments? | applemark | [-.?\s]*
    | lead\stechnologies\sinc\.\sv[\d.]+ | created\swith\s(the\s)?gimp(\son\sa\smac)?
    | processed\swith\s(vsco|snapseed|moldiv).* | exif_jpeg_\w+ | (img|dsc[fn]?|pxl)_?\d[\d_]*(\.\w+)?
    | _[a-z\d_]+ | [\w.-]+=\S+ | file\swritten\sby\sadobe\sphotoshop.*
    # The codes of phones' shooting modes, most of which have no vowel.
    | (?-i: [b-df-hj-np-tv-xz]{3,6} | (dav|cof|mde|bty|nor|edf|dig)(_\w+)? | oz(nor|edf)\w* )
    """
)


def is_machine_text(text: str) -> bool:
    """Return whether a description is structured data, a list of settings, or stock words."""
    fields = [field.strip() for field in re.split(r"[;,|\n]|\s(?=[\w.]+=)", text) if field.strip()]
    n_settings = sum(bool(_SETTING.fullmatch(field)) for field in fields)
    line = " ".join(text.split())
    return n_settings > max(1, len(fields) / 2) or bool(_STRUCTURED.fullmatch(line) or _STOCK.fullmatch(line))
