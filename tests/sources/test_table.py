"""Tables of image paths and labels."""

import pytest
from helpers import JPEG, write

import pixfeed as pf


def table_of(tmp_path, text, name="train.csv", **options):
    """Open a table with this text, beside two training images and a test image."""
    write(tmp_path, {"train/a1.jpg": JPEG, "train/a2.JPG": JPEG, "test/a1.jpg": JPEG, name: text})
    return pf.open(tmp_path / name, **options)


@pytest.mark.parametrize(
    "text",
    [
        "file,label\na1.jpg,dog\na2.JPG,cat\n",
        "\ufeffsep=;\r\nLABEL ; Id\r\n;\r\ndog; a1\r\n\r\ncat;A2\r\n;\r\n",
        'My pets,,\n\n,"image",animal\n0,"train\\a1.jpg",dog\n1,./train/a2.jpg,cat',
        "a1.jpg\tdog\t\ra2.jpg\tcat\t\r",
        "id,width,class\na1,40,dog\nid,width,class\na2,40,cat",
    ],
)
def test_a_table_as_people_save_it(text, tmp_path):
    source = table_of(tmp_path, text)
    assert [source.name(index) for index in range(len(source))] == [
        f"{tmp_path}/train/{name}" for name in ("a1.jpg", "a2.JPG")
    ]
    assert source.classes == ["cat", "dog"]
    assert source.labels().tolist() == [1, 0]


def test_tables_of_numbers_and_json_lines(tmp_path):
    assert table_of(tmp_path, "id,y\na1,3.0\na2,0").labels().tolist() == [3, 0]
    assert table_of(tmp_path, "id;y\na1;0,5\na2;-2").labels().tolist() == [0.5, -2]
    assert table_of(tmp_path, "id,y\na1,\u00e9\na2,e\u0301".encode()).classes == ["\u00e9"]
    assert table_of(tmp_path, "id\na2").field_names == ()
    json_lines = table_of(tmp_path, '{"file": "a1.jpg", "label": "b"}\n\n', "train.jsonl", classes="ab")
    assert json_lines.labels().tolist() == [1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x,y\na1,1,2", "further columns x, y; choose one with label="),
        ("id,label\na1,cat\na2,Cat", "line 3 has the label 'Cat', and an earlier one 'cat'"),
        ("id,label\na1,1\na2,#DIV/0!", "line 3 has the label '#DIV/0!' among numbers"),
        ("id,label\na1,1\na2,N/A", "line 3 has no label"),
        ("id,label\na1,1\na3,1", "line 3 names the image 'a3'"),
        ("id,label\na3,1\na1,1", "line 2 names the image 'a3'"),
        ("a3.jpg,1\na1.jpg,1", "line 1 names the image 'a3.jpg'"),
        ("id,label\na1,1\na2,0,5", "line 3 has more cells"),
        ("id,label\nb,1", "none of its rows names an image"),
        ("id,label\na1,é".encode("latin-1"), "not UTF-8"),
    ],
)
def test_an_unclear_table_is_refused(text, message, tmp_path):
    with pytest.raises(ValueError, match=rf"train\.csv: .*{message}"):
        table_of(tmp_path, text)
