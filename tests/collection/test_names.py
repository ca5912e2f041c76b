import unicodedata

import pytest

from crossbits.collection import named


@pytest.fixture(autouse=True)
def any_folder_is_a_collection(tmp_path, monkeypatch):
    monkeypatch.setattr(named, "home", lambda: tmp_path)
    monkeypatch.setattr(named.places, "is_collection", lambda path: path.parent == tmp_path)


@pytest.mark.parametrize("name", ["छुट्टी", "รูปที่นี่", "cafe\u0301", "عکس\u200cها", "e\u0301" * 64, "m²"])
def test_a_name_may_be_in_any_script(tmp_path, name):
    named.folder_of(name).mkdir()
    assert [tmp_path / listed for listed in named.names(tmp_path)] == [named.locate(name)]


@pytest.mark.parametrize("name", ["", "\u0301a", "a/b", "..", "a.", "a\u200d", "a\n", "é" * 65])
def test_other_names_are_refused(name):
    with pytest.raises(ValueError, match="64 letters"):
        named.folder_of(name)


@pytest.mark.parametrize(("on_disk", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_a_name_is_found_however_its_accents_are_spelled(tmp_path, on_disk, typed):
    (folder := tmp_path / unicodedata.normalize(on_disk, "été 한글")).mkdir()
    name = unicodedata.normalize(typed, folder.name)
    assert named.locate(name).samefile(folder) and named.folder_of(name).samefile(folder)
