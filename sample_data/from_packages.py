"""Make the pictures and the rows of `items.csv` for the concepts in `concepts.csv`. See README.md.

Pictures and rows that are there already are kept, so that an item keeps its id, its picture and its text.
"""

import argparse
import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

HERE = Path(__file__).parent
FONT = "usr/share/fonts/truetype/noto/NotoColorEmoji.ttf"
NOUNS = "usr/share/wordnet/data.noun"
FLUENT = "node_modules/@lobehub/fluent-emoji-3d/assets"
EMOJIBASE = "node_modules/emojibase-data"
STYLES = ("noto", "fluent3d")
SIDE, DRAWN = 160, 144
# Each colour's greatest hue, in degrees.
HUES = {15: "red", 42: "orange", 70: "yellow", 165: "green", 255: "blue", 295: "purple", 345: "pink"}
# Broader terms from here up fit almost anything.
TOO_BROAD = {
    *("entity", "physical entity", "abstraction", "object", "whole", "artifact", "instrumentality"),
    *("organism", "causal agent", "matter", "thing", "part", "relation", "attribute", "group", "act"),
    *("event", "communication", "psychological feature", "measure", "commodity", "covering", "structure"),
}


def read_table(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def artwork(packages: Path, style: str, emoji: dict[str, Any]) -> Image.Image:
    """Return an emoji on a transparent ground."""
    if style == "fluent3d":
        names = (f"{emoji['hexcode'].lower()}{ending}.webp" for ending in ("", "-fe0f"))
        return Image.open(next(p for name in names if (p := packages / FLUENT / name).exists())).convert(
            "RGBA"
        )
    picture = Image.new("RGBA", (SIDE, SIDE), (255, 255, 255, 0))
    font = ImageFont.truetype(packages / FONT, 109)  # the size of its bitmaps
    ImageDraw.Draw(picture).text((0, 0), emoji["emoji"], font=font, embedded_color=True)
    return picture


def centred(art: Image.Image) -> Image.Image:
    """Return it cropped to its outline, in the middle of a white square."""
    art = art.crop(art.getchannel("A").point(lambda alpha: 255 if alpha > 8 else 0).getbbox())
    width, height = (round(length * DRAWN / max(art.size)) for length in art.size)
    art = art.resize((width, height), Image.Resampling.LANCZOS)
    square = Image.new("RGB", (SIDE, SIDE), "white")
    square.paste(art, ((SIDE - width) // 2, (SIDE - height) // 2), art)
    return square


def colours(art: Image.Image) -> list[str]:
    """Return the commonest colour, and the next if it covers a quarter of the emoji."""
    opaque = np.asarray(art.getchannel("A")) > 127
    hue, saturation, value = np.asarray(art.convert("RGB").convert("HSV"))[opaque].T / 255
    names = np.array([*HUES.values(), "red"], object)[np.searchsorted(list(HUES), hue * 360)]
    names[(names == "red") & (saturation < 0.5) & (value > 0.75)] = "pink"
    names[np.isin(names, ["red", "orange"]) & (value < 0.75) & (saturation < 0.75)] = "brown"
    names[saturation < 0.2] = "grey"
    names[(saturation < 0.2) & (value > 0.85)] = "white"
    names[value < 0.3] = "black"
    found, counts = np.unique(names, return_counts=True)
    first, *others = np.argsort(-counts, kind="stable")
    return [found[first], *(found[other] for other in others[:1] if counts[other] >= len(names) / 4)]


def synset(nouns: bytes, offset: str) -> tuple[str, str, str | None]:
    """Return a WordNet noun's first name, its definition and its hypernym's offset."""
    start = int(offset)
    fields, gloss = nouns[start : nouns.index(b"\n", start)].decode().split(" | ")
    hypernym = re.search(r" @i? (\d{8})", fields)
    return fields.split()[4].replace("_", " "), gloss.split(";")[0].strip(), hypernym[1] if hypernym else None


def broader_terms(nouns: bytes, offset: str) -> Iterator[str]:
    above = synset(nouns, offset)[2]
    while above:
        name, _, above = synset(nouns, above)
        if name in TOO_BROAD:
            return
        yield name


def text_of(emoji: dict[str, Any], subgroup: str, nouns: bytes, sense: str, art: Image.Image) -> str:
    sentences = [
        emoji["label"],
        synset(nouns, sense)[1] if sense else "",
        ", ".join(tag for tag in emoji.get("tags", []) if tag != emoji["label"].lower()),
        ", ".join(list(broader_terms(nouns, sense))[:4]) if sense else "",
        subgroup.replace("-", " "),
        ", ".join(colours(art)),
    ]
    return " ".join(f"{part[0].upper()}{part[1:].rstrip('.')}." for part in sentences if part)


def main(packages: Path, folder: Path) -> None:
    table, data = folder / "items.csv", packages / EMOJIBASE
    emojis = {emoji["hexcode"]: emoji for emoji in json.loads((data / "en/data.json").read_bytes())}
    subgroups = json.loads((data / "meta/groups.json").read_bytes())["subgroups"]
    nouns = (packages / NOUNS).read_bytes()
    rows = {row["image"]: row for row in read_table(table)} if table.exists() else {}
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for concept in read_table(HERE / "concepts.csv"):
        emoji = emojis[concept["group"]]
        for style in STYLES:
            image, art = f"images/{style}_{concept['group'].lower()}.webp", artwork(packages, style, emoji)
            if not (folder / image).exists():
                centred(art).save(folder / image, quality=80)
            if image not in rows:
                text = text_of(emoji, subgroups[str(emoji["subgroup"])], nouns, concept["sense"], art)
                rows[image] = {"image": image, "text": text, "label": concept["label"]}
                rows[image] |= {"title": emoji["label"], "group": concept["group"], "style": style}
    with table.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(next(iter(rows.values()))), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", type=Path, help="the folder in which the four packages are unpacked")
    parser.add_argument("--out", type=Path, default=HERE, help="where to write, if not into the sample")
    options = parser.parse_args()
    main(options.packages, options.out)
