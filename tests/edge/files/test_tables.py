import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.files import tables
from edge.files.tables import as_text, read_table


def read(folder, content):
    path = folder / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, ("frame", "target_x"))


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("frame,target_x\n1029,302.5\n7,-1.234\n", id="clean"),
        pytest.param("frame;target_x\n1029;302,5\n7;-1,234\n", id="decimal commas"),
        pytest.param("frame;target_x\n1029;302,5\n7;−1,234\n", id="a true minus"),
        pytest.param('frame,target_x\n1029,"302,5"\n7,"-1,234"\n', id="quoted decimal commas"),
        pytest.param("\ufeffFrame\tTARGET X\r\n1029\t302.5\r\n7\t-1.234", id="windows"),
        pytest.param("frame, target_x\r1029, 3.025e2\r7, -1.234\r", id="typed"),
        pytest.param(
            'sep=;\nA "title;\n;;\n;frame;target_x;\n;1029;302.5;\n;;;\n\n;7;-1.234;\n', id="title"
        ),
    ],
)
def test_saved_forms_give_the_same_numbers(tmp_path, text):
    table = read(tmp_path, text)
    assert table.integers("frame").tolist() == [1029, 7]
    assert table.numbers("target_x").tolist() == [302.5, -1.234]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column frame, target_x"),
        ("frame,x\n1,2\n", "no column target_x;"),
        ("frame,target_x\n", "no rows"),
        ("frame,target_x,Frame\n1,2,3\n", "two columns are named frame"),
        ("frame,target_x\n1,2\n\n2,abc\n", "line 4: target_x 'abc' is not a number"),
        ("frame,target_x\n1\n", "line 2: target_x '' is not a number"),
        ("frame,target_x\n1,1e999\n", "too large"),
        ("frame,target_x\n1,1.2.3\n", "not a number"),
        ("frame,target_x\n1.5,2\n", "not a whole number"),
        ("frame,target_x\n1,302,5\n", "line 2: 3 cells"),
        ("frame;target_x\n1;1,234\n", "line 2: target_x '1,234' may be a fraction or thousands"),
        ("frame;target_x\n1.029;302,5\n", "frame '1.029' .* without digit grouping"),
        ('frame,target_x\n"1,029",302.5\n', "frame '1,029' .* without digit grouping"),
        ("frame;target_x\n1;1\u202f302,5\n", "without digit grouping"),
        ('frame,target_x\n1,"1,302.5"\n', "without digit grouping"),
        ("frame,target_x\n1,2\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_errors_name_the_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        table = read(tmp_path, content)
        table.integers("frame"), table.numbers("target_x")


def test_blanks_and_choices(tmp_path):
    table = read(tmp_path, "frame,target_x,eye\n1,,Left\n2,NaN,\n")
    assert np.isnan([table.numbers(name, blanks=True) for name in ("target_x", "absent")]).all()
    assert table.choices("eye", ("left", "right"), blanks=True) == ["left", ""]
    with pytest.raises(ValueError, match="line 3: eye '' is not one of left, right"):
        table.choices("eye", ("left", "right"))


def test_oversized_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(ValueError, match="larger than"):
        read(tmp_path, "frame,target_x\n1,2\n")


@given(st.text("=+-@'a1", max_size=4))
def test_text_is_never_a_formula_and_reads_back(tmp_path_factory, text):
    assert not as_text(text).startswith(tuple("=+-@"))
    table = read(tmp_path_factory.mktemp("text"), f"frame,target_x\n1,{as_text(text)}\n")
    assert table.texts("target_x") == [text]


@given(st.text('0123456789.,;e-"\n\r\t\0 x', max_size=30))
def test_any_body_gives_finite_numbers_or_a_message(tmp_path_factory, body):
    try:
        values = read(tmp_path_factory.mktemp("any"), "frame;target_x\n" + body).numbers("frame")
    except ValueError as error:
        assert "table.csv" in str(error)
    else:
        assert np.isfinite(values).all()
