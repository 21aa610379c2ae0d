import numpy as np
import pytest
from numpy.testing import assert_array_equal

from disco_dist.inputs import FileOptions
from tests.inputs.forms import BODY, CSV, FRAME, POINT_FORMS
from tests.inputs.small_data import LABELS, NAMES, POINTS, decoded, refused, whole

NAN = np.nan


@pytest.mark.parametrize(
    "form",
    [
        *("csv-bom-crlf", "csv-title-padded", "csv-metadata", "csv-spaces", "csv-r", "csv-r-table", "csv-comments"),
        *("savetxt-header", "savetxt-spaced-header", "savetxt-commas-in-header", "aligned-header", "arff"),
        *("csv-parts", "csv-parts-header-once"),
    ],
)
def test_the_header_names_the_columns(points, tmp_path, form):
    assert points(POINT_FORMS[form](tmp_path)).columns == NAMES


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2", [[1, 2]]),
        ("x,y\n1,2", [[1, 2]]),
        ("x\n1.5\n2.5\n", [[1.5], [2.5]]),
        ("  10   2\n   3  40\n", [[10, 2], [3, 40]]),
        ("x,y\n1,?\n3,4\n", [[1, NAN], [3, 4]]),
        ("colour,x\n#ff0000,1\n# a remark, at last\n#00ff00,2\n", [[1], [2]]),
        ('size,x\n5" disk,1.5\n"3"" disk",2.5\nnone,3.5\n', [[1.5], [2.5], [3.5]]),
        ("0,1.0\n1.5,0.5\n9.5,9.5\n", [[0, 1], [1.5, 0.5], [9.5, 9.5]]),
        (",0,1\n0,4,5\n1,6,7\n", [[4, 5], [6, 7]]),
        ("area,2019,2020\n1.5,4,5\n2.5,6,7\n", [[1.5, 4, 5], [2.5, 6, 7]]),
        ("1st,2nd\n4,5\n6,7\n", [[4, 5], [6, 7]]),
        ("x,y\n1,\nNA,4\n#N/A,inf\n5,6\n", [[1, NAN], [NAN, 4], [NAN, np.inf], [5, 6]]),
        ("NA,NA\n1,2\n3,4\n", [[NAN, NAN], [1, 2], [3, 4]]),
        (",2\n1,2\n3,4\n", [[NAN, 2], [1, 2], [3, 4]]),
        ("x,y\n\N{MINUS SIGN}1,+2E3\n.5,7.\n", [[-1, 2000], [0.5, 7]]),
        ("x,flag\n1,True\n2,FALSE\n", [[1, 1], [2, 0]]),
        ("x;y\n1,234;2\n3,456;4\n", [[1.234, 2], [3.456, 4]]),
        ("x;y\n1.5;2\n3.5;4\n", [[1.5, 2], [3.5, 4]]),
        ('x,y\n"1,5",2\n"3,25",4\n', [[1.5, 2], [3.25, 4]]),
        ("x,y,tags\n1,2,a;b\n3,4,c;d\n", [[1, 2], [3, 4]]),
        ("x,y,tags\n1,2,5;6;7;8\n3,4,5;6;7;8\n", [[1, 2], [3, 4]]),
        ("Lee, A;1,5;2\nKim, B;3,5;4\n", [[1.5, 2], [3.5, 4]]),
        ("1,\n,0\n3,4\n5,6\n", [[1, NAN], [NAN, 0], [3, 4], [5, 6]]),
        ("1.5 2.5 a\n3.5 4.5 b\n", [[1.5, 2.5], [3.5, 4.5]]),
        ("day,x\n2020-01-01,1\n2020-01-02,2\n", [[1], [2]]),
    ],
)
def test_small_files(points, csv_file, text, expected):
    assert_array_equal(points.read(csv_file(text)), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty."),
        ("\n \n", "is empty."),
        ("x,y\n", "has no rows."),
        (CSV + "1,2\n", "has the line '1,2' with 2 fields where the others have 3"),
        (CSV + "1,2,3,4\n", "has the line '1,2,3,4' with 4 fields"),
        ("1,2\n" + BODY, "has the line '1,2' with 2 fields"),
        (CSV + "1,about 2,3\n", "has 'about 2' in row 40, which is not a plain number"),
        (CSV + "Total,2,3\n", "has 'Total' in row 40"),
        (CSV + CSV, "has 'x' in row 40"),
        ("#DIV/0!,2.5,3.5\n" + BODY, "has '#DIV/0!' in row 0"),
        ("x,y,z\nm,m,m\n" + BODY, "has 'm' in row 0"),
        ('x,y\n"1,234.5",2\n"2,345.5",4\n', "has '1,234.5' in row 0"),
        ("x,y\n12 kg,2\n13 kg,4\n", "has '12 kg' in row 0"),
        ("x;y\n1.234;2,5\n2.345;4,5\n", "has '1.234' in row 0, which is not a plain number with a decimal comma"),
        ("1.234,5;2,5\n2.345,5;4,5\n", "has '1.234,5' in row 0"),
        ("0,1\n1,0\n9,9\n", "starts with the row 0, 1, which may be a header"),
        ("0\n4\n9\n", "starts with the row 0, which may be a header"),
        ('"x,""y"",""z"""\n' + BODY, "which does not match the 3 fields of its rows"),
        ("x,y\n" + BODY, "has the header 'x,y', which does not match the 3 fields"),
        ("x,y,z,w\n" + BODY, "has the header 'x,y,z,w'"),
        ("x;y;z\n" + BODY, "has the header 'x;y;z'"),
        ("x y z\n" + BODY, "has the header 'x y z'"),
        ("X [nm] Y [nm]\n1.5 2.5\n3.5 4.5\n", "has the header 'X [nm] Y [nm]'"),
        ("x\n1,5\n2,25\n3,5\n1,75\n", "has the header 'x'"),
        ("Survey, second wave\n" + BODY, "put a # before it if it is a title."),
        ("i\tx\ty\n1\t2.5\t3.5\n2\t1.5\t3.5\n \n" + "Width : 512\n" * 30, "has the line 'Width : 512' with 1 field"),
        ('x,name\n1,"a\n2,b\n3,"c\n4,d\n', "has a quote before 'a' that is not closed."),
        ("@relation r\n@attribute x real\n@data\n{0 1.5}\n", "is sparse ARFF"),
        ('v\n"[1.5 ... 2.5]"\n', "has '...' in row 0"),
        ('v\n"[1.5, 2]"\n"[1.5]"\n', "has a vector of length 1 in row 1"),
        ('x,v\n1.5,"[1.5, 2]"\n', "holds vectors, and other columns hold numbers too"),
        ("x\ty\n1,234\t2\n2,345\t4\n", "such as '1,234', whose comma may mark decimals or thousands"),
        ("0,1,2\n5,6,7\n8,9,9\n", "starts with the row 0, 1, 2, which may be a header"),
        (FRAME.to_csv(header=False), "that count the rows in column '0'"),
        ('x,name\n1,a\n2,b\n3,c\n4,"d\n5,e\n6,f\n', "has a quote before 'd' that is not closed."),
        (CSV.encode("utf-16"), "is not utf-8 text; name its encoding, as in --encoding utf-16"),
    ],
    ids=lambda value: ascii(value[-24:]),
)
def test_files_that_cannot_be_trusted(points, csv_file, text, message):
    path = csv_file(text)
    with refused(path, message):
        points(path)


def test_labels_and_points_of_one_file_stay_paired(points, csv_file):
    frame = FRAME.assign(Cluster=LABELS.astype(float))
    path = csv_file("Survey\n" + frame.to_csv(sep=";", decimal=",").replace("\n", "\n;;;;\n", 5))
    assert_array_equal(points.read(path, label_column="cluster"), POINTS)
    assert decoded(path, column="cluster") == decoded(LABELS)


def test_columns_without_a_header_go_by_position(points, csv_file):
    path = csv_file(FRAME.assign(label=LABELS).to_csv(index=False, header=False))
    source = points(path, label_column="3")
    assert source.columns == ("0", "1", "2")
    assert decoded(path, column="3") == decoded(LABELS)


def test_a_name_that_the_user_gives_marks_a_header_of_numbers(points, csv_file):
    source = points(csv_file("400.5,410.5,kind\n1,2,a\n3,4,b\n"), label_column="kind")
    assert source.columns == ("400.5", "410.5")
    assert_array_equal(whole(source), [[1, 2], [3, 4]])


def test_what_lies_beyond_the_sample_is_read_as_carefully(points, csv_file, small_blocks, monkeypatch):
    monkeypatch.setattr("disco_dist.inputs.formats.text_table._SAMPLE_CHARACTERS", 1)
    start = "x,late\n" + "1,\n" * 100
    assert_array_equal(points.read(csv_file(start + "1.5,2\n"))[-2:], [[1, NAN], [1.5, 2]])
    with refused("column 'x'", "has 'one' in row 100"):
        points(csv_file(start + "one,2\n"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("country\nNA\nDE\nNA\n", ["NA", "DE", "NA"]),
        ("code\n007\n7\n-1\n", ["007", "7", None]),
        ("label\n10\n9.0\n9\nnoise\n", [10, 9, 9, None]),
        ("noise\n1\nnoise\n", [None, 1, None]),
        ("label\n0\n(1)\n1-\n1\n", [0, None, None, 1]),
        ("label\n1\n\N{FULLWIDTH DIGIT ONE}\n", [1, 1]),
        ("kind\nT cell\nT\N{NO-BREAK SPACE}cell\ninf\n", ["T cell", "T cell", "inf"]),
        ('kind\n"T\ncell"\nB\n', ["T\ncell", "B"]),
        ("label\n(1)\n(2)\n", ["(1)", "(2)"]),
        ("-1\na\nb\n", [None, "a", "b"]),
        ("name\n Zu\N{COMBINING DIAERESIS}rich \nZürich\n", ["Zürich", "Zürich"]),
        ("name\nä\nö\n".encode("cp1252"), ["\\xe4", "\\xf6"]),
    ],
)
def test_labels_in_text(csv_file, text, expected):
    assert decoded(csv_file(text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label\n1\nNA\n2\n", "1 missing label, the first in row 1"),
        ("x,label\n1.5,a\n2.5,b\n3.5,\n", "1 missing label, the first in row 2"),
        ("label\n1\n2\n2.5\n", "'2.5' in row 2; labels must be whole numbers or text."),
        ("label\n1\n2\ninf\n", "'inf' in row 2"),
        ("label\n1\n2\n#DIV/0!\n", "'#DIV/0!' in row 2"),
        ("id,label\n" + "".join(f"{row},\n" for row in range(9)), "never repeats; name the labels"),
        ("a,b\n1,2\n1,2\n1,2\n", "has the columns 'a', 'b'; name the one that holds the labels with --label-column."),
        ("0\n1\n1\n2\n", "labels has 4 rows but points has 3; pass one label per point. If the 0 in its first line"),
        ("a\nb\nb\n", "labels has 2 rows but points has 3; pass one label per point. If its first line is a label"),
    ],
)
def test_unusable_labels_in_text(csv_file, text, message):
    with refused(message):
        decoded(csv_file(text), n_rows=3)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "cp1252", "utf-8-sig"])
def test_a_named_encoding(points, csv_file, encoding):
    path = csv_file(FRAME.assign(Straße=np.array(["Zürich", "Genève"] * 20)).to_csv(index=False).encode(encoding))
    files = FileOptions(encoding)
    assert_array_equal(points.read(path, files=files), POINTS)
    assert decoded(path, column="Straße", files=files)[:2] == ["Zürich", "Genève"]


def test_an_unknown_encoding_is_named(points, csv_file):
    with refused("unknown encoding: utf-9"):
        points(csv_file(CSV), files=FileOptions("utf-9"))


def test_a_comment_that_names_too_few_columns_is_pointed_out(points, csv_file, caplog):
    assert points(csv_file("# x y\n" + BODY)).columns == ("0", "1", "2")
    assert "'# x y' does not name the columns" in caplog.text


def test_named_columns_of_a_text_file_go_by_position_too(points, csv_file):
    assert_array_equal(points.read(csv_file("# " + CSV), columns=["2", "0"]), POINTS[:, [2, 0]])


def test_the_classes_of_an_arff_file_are_no_numbers(points, csv_file):
    head = "@relation r\n@attribute x real\n@attribute kind {1,2,'no ise'}\n@data\n"
    path = csv_file(head + "1.5,1\n?,2\n2.5,'no ise'\n3.5,?\n")
    assert_array_equal(points.read(path).ravel(), [1.5, NAN, 2.5, 3.5])
    assert decoded(path, column="kind", noise_label="nan") == ["1", "2", "no ise", None]


def test_the_values_of_an_arff_file_are_those_that_it_declares(csv_file):
    head = "@relation r\n@attribute x real\n@attribute kind {low,'high up','5%, or so'}\n@data\n"
    rows = """1.5, "low" % seen\n2, 'low'\n3, low\n4, "high up"\n5,'high up' % it's\n6,'5%, or so'\n"""
    assert decoded(csv_file(head + rows), column="kind") == ["low"] * 3 + ["high up"] * 2 + ["5%, or so"]
    with refused("column 'kind'", "has 'lwo' in row 6, which its @ATTRIBUTE line does not declare."):
        decoded(csv_file(head + rows + "7,lwo\n"), column="kind")


@pytest.mark.parametrize("width", [24, 1000])
def test_quoted_vectors_may_run_over_many_lines(points, csv_file, width):
    vectors = np.random.default_rng(0).integers(-(2**12), 2**12, (40, width)) / 64
    path = csv_file("text,embedding,target\n" + "".join(f't,"{vector}",1\n' for vector in vectors))
    assert_array_equal(points.read(path, columns=["embedding"]), vectors)


def test_a_line_with_the_count_of_points_is_named(points, csv_file):
    with refused("has the line '40' with 1 field where the others have 3; correct that line, or put a #"):
        points(csv_file("//X Y Z\n40\n" + BODY.replace(",", " ")))
