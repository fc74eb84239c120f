"""Files as people save them: their encodings and their types."""

import base64

import pytest

from agentfn import Audio, Document, ImgPath

ROWS = "name,city,price\nJosé,Zürich,£12.50\n"
HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"


def text_of(data):
    return base64.b64decode(Document(data).part()["file"]["file_data"].partition(",")[2]).decode()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
def test_text_is_the_same_in_each_encoding(encoding):
    assert text_of(ROWS.replace("\n", "\r\n").encode(encoding)) == ROWS


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("item,price\ntea,£3\n", "cp1252"),
        ("20 °C ½\n", "cp1252"),
        ("Wałęsa;Gdańsk", "cp1250"),
        ("Иван,Москва", "cp1251"),
        ("你好，世界。这是一个测试", "gbk"),
    ],
)
def test_short_text_in_an_older_encoding(text, encoding):
    assert text_of(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_colours_and_a_nul_that_an_export_has_left_are_no_reason_to_refuse_text(encoding):
    coloured = ROWS.replace("José", "\x1b[32mJosé\x1b[0m")
    assert text_of(coloured.replace("Zürich", "Zürich\0").encode(encoding)) == coloured


@pytest.mark.parametrize("plain", ["plain, 1\n" * 50_000, "plain, 1, " * 100], ids=["lines", "one line"])
@pytest.mark.parametrize(
    ("end", "encoding"),
    [
        (ROWS, "cp1252"),
        ("à 20 °C ½ × 3\n", "cp1252"),
        ("Иван живёт в Москве\n", "cp1251"),
        ("Wałęsa;Gdańsk\n", "cp1250"),
        ("你好，世界。这是一个测试\n", "gbk"),
    ],
)
def test_an_older_encoding_that_shows_only_late(plain, end, encoding):
    assert text_of((plain + end).encode(encoding)) == plain + end


@pytest.mark.parametrize(
    "start", ['<meta charset="%s">', '<?xml version="1.0" encoding="%s"?>', "# coding: %s"]
)
def test_a_declared_encoding_counts(start):
    text = f"{start % 'windows-1250'}\nplain\nčaj\n"
    assert text_of(text.encode("cp1250")) == text


def test_text_about_pdfs_is_no_pdf():
    assert Document(b"%PDF starts each one").part()["file"]["filename"] == "document.txt"


def test_utf_8_with_a_broken_byte_is_refused_and_not_garbled():
    with pytest.raises(ValueError, match="neither a PDF nor text"):
        Document("José’s café — “naïve”\n".encode() * 500 + b"\xa0x\n")


@pytest.mark.parametrize(
    "text",
    [
        "\x1b[31mFAIL\x1b[0m \x1b[1mx\x1b[0m\n",
        "BM is a maker of cars",
        '<meta charset="windows-1252"> José',
        "plain " * 50_000 + "é",
    ],
    ids=["colours", "like a bitmap", "a wrong declaration", "a late accent"],
)
def test_utf_8_is_never_taken_for_something_else(text):
    assert text_of(text.encode()) == text


@pytest.mark.parametrize(
    ("start", "form"),
    [
        (b"RIFF\0\0\0\0WAVEfmt ", "wav"),
        (b"ID3\4\0", "mp3"),
        (b"\xff\xfb\x90\0", "mp3"),
        (b"\xff\xe3\x18\xc4", "mp3"),
        (b"\xff\xf1\x50\x80", "aac"),
        (b"\xff\xf0\x50\x80", "aac"),
        (b"\xff\xfd\x90\0", "mp3"),
        (b"\0\0\0\x14ftypiso6\0\0\0\0iso6", "m4a"),
        (b"fLaC\0\0", "flac"),
        (b"OggS\0\2", "ogg"),
        (b"\0\0\0\x18ftypM4A \0\0\0\0M4A mp42", "m4a"),
        (b"\0\0\0\x18ftypmp42\0\0\0\0isommp42", "m4a"),
    ],
)
def test_the_formats_of_audio(start, form):
    assert Audio(start).part()["input_audio"]["format"] == form


def test_a_photo_of_another_type_is_not_audio_and_its_type_is_named(tmp_path):
    (photo := tmp_path / "photo.heic").write_bytes(HEIC)
    with pytest.raises(ValueError, match="not audio"):
        Audio(photo)
    with pytest.raises(ValueError, match="it is image/heic"):
        ImgPath(photo)


def track(kind):
    return b"\0\0\0\x21hdlr" + bytes(8) + kind


@pytest.mark.parametrize("wrap", [Audio, Document])
@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (HEIC, "image/heic"),
        (b"\0\0\0\x18ftypmp42\0\0\0\0isommp42" + track(b"soun") + track(b"vide"), "video/mp4"),
        (b"\0\0\0\x14ftypcrx \0\0\0\0crx " + track(b"vide"), "video/mp4"),
        (b"\0\0\0\x14ftypheix\0\0\0\0mif1" + track(b"pict"), "image/heif"),
        (b"\0\0\0\x14ftypqt  \0\0\0\0qt  ", "video/quicktime"),
        (b"OggS\0\2" + bytes(22) + b"\x80theora", "video/ogg"),
        (b"II*\0\x08\0\0\0\0\0\xff", "image/tiff"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), "application/x-ole-storage"),
        (b"PK\3\4" + bytes(26) + b"xl/workbook.xml", "application/vnd.*sheet"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_photos_videos_and_office_files_are_refused_by_their_type(wrap, data, kind):
    with pytest.raises(ValueError, match=f"it is {kind}"):
        wrap(data)
