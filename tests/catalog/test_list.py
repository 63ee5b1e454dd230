import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shark.catalog.read import read_rows
from shark.catalog.sheet import edit_cells
from shark.errors import UsageError
from shark.schema.failure import Mark
from shark.schema.row import Tolerance
from shark.system.log import collecting_warnings

CLEAN = "model_name,framework,rtol,xfail_cpu,xfail_reason\norg/a,torch,0.01,True,x\nb,tf,0.5,,\n"


@pytest.fixture
def read(tmp_path):
    def rows(text):
        path = tmp_path / "list.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_rows(path)

    return rows


def meaning(rows):
    return [(x.name, x.framework, x.tolerance, x.xfails, x.xfail_reason) for x in rows]


def test_eleven_and_twelve_columns_without_a_header(read):
    first, second = read(
        'a/b,mhlo,tf,1e-2,1e-3,tf_hf,nhcw-nhwc/img2col,False,True,dynamic:compile run,"x, y"\n'
        'c,linalg,torch,0,0,default,None,False,False,False,"","macos"\n'
    )
    assert (first.dialect, first.tolerance) == ("stablehlo", Tolerance(1e-2, 1e-3))
    assert first.first_output_only and first.flags == ("nhcw-nhwc", "img2col")
    assert first.xfails["vulkan"] == (Mark("compile", "dynamic"), Mark("run"))
    assert first.xfail_device("metal") == "vulkan" and first.xfail_reason == "x, y"
    assert second.xfail_systems == ("darwin",) and second.flags == ()


def test_a_source_implies_its_framework_and_the_seeded_tag(read):
    rows = read("model_name,source\na,m.onnx\nb,hf:org/name@abc#fill-mask\nc,config:bert\n")
    assert [(x.framework, x.tags) for x in rows] == [
        *(("onnx", ()), ("torch", ()), ("torch", ("seeded",)))
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("True", "TRUE").replace("model_name,framework", " Model Name , FRAMEWORK"),
        CLEAN.replace("\nb", "\n\n,,,,\n# not yet: c,torch\nb"),
        "Our models,,,,\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("0.01", '"0,01"').replace("\n", ",,\n"),
    ],
)
def test_lists_as_people_save_them(read, text):
    assert meaning(read(text)) == meaning(read(CLEAN))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "model_name,framework\na,paddle\n",
            ":2: column 2 (framework): 'paddle' is not allowed; allowed",
        ),
        ("model_name,framework,atol\na,tf,-1\n", ":2: column 3 (atol)"),
        ("model_name,framework,atol\na,tf,nan\n", "a finite number"),
        ("model_name;framework;atol\na;tf;1,000\n", "is ambiguous"),
        ("model_name,framework,rtol\na,tf,0,01\n", "column 4 has no name"),
        ("model_name,framework,xfail_cpu\na,tf,fetch\n", "allowed: False, True, import"),
        ("model_name,framework,flags\na,tf,-o /etc/x\n", "presets joined by /"),
        ("model_name,framework,run_flags_cpu\na,tf,--module=x\n", "other than --module"),
        ("model_name,framework,tags\na,tf,skip\n", "pytest's own"),
        ("model_name,framework,inputs\na,tf,x:f32[1,3]\n", "put quotes around"),
        ("model_name,framwork\na,tf\n", "did you mean framework?"),
        ("model_name,framework\na,tf\na,tf\n", ":3: column model_name: 'a' repeats line 2"),
        ("model_name,framework\na/b,tf\nA_b,tf\n", "would share the folder"),
        ("model_name,framework,source\na,tf,m.onnx\n", "tf cannot load m.onnx"),
        ('model_name,framework\n"a,tf\nb,tf\n', ":2: a quote opens here and never closes"),
        *(
            (f'model_name,framework,notes\na,tf,"open\nb,tf,\nc,tf,{later}\n', ":2: a quote opens")
            for later in ('"x, y"', '",x"', '"two\nlines"', '""')
        ),
        ("model_name,framework,atlo\na,tf,1\n", "did you mean atol?"),
        ("model_name,framework,xfail_gpu\na,tf,True\n", "did you mean xfail_"),
        ("a,linalg,torch\n", "3 columns, but a list without a header has 11 or 12"),
        ("model_name,framework,source\na,tf,keras:X#int8\n", "allowed: tflite"),
        ("model_name,source\na,m.onnx#int8\n", "cannot take #int8"),
        ("model_name,framework\n", "has no rows"),
        (b"model_name,framework\n\xe9,tf\n", ":2: not UTF-8"),
    ],
)
def test_errors_name_the_place_and_what_is_allowed(read, text, words):
    with pytest.raises(UsageError, match=r"list\.csv") as caught:
        read(text)
    assert words in str(caught.value)


def test_a_cell_may_have_several_lines_that_look_like_rows(read):
    rows = read('model_name,notes,framework\na,"one\nb,""x"",tf\nthree" ,tf\nc,5" wide,tf\n')
    assert [row.notes for row in rows] == ['one\nb,"x",tf\nthree', '5" wide']


def test_a_column_of_the_users_own_is_ignored_with_a_warning_and_survives_an_edit(tmp_path):
    path = tmp_path / "list.csv"
    path.write_text("model_name,Owner,framework,date\na,the vision team,tf,2026-01-01\n")
    with collecting_warnings() as warnings:
        assert [row.name for row in read_rows(path)] == ["a"]
    assert warnings[0].endswith("are ignored: owner, date")
    edit_cells(path, {2: {"xfail_cpu": "run"}})
    assert path.read_text().endswith("a,the vision team,tf,2026-01-01,run\n")


def test_a_huge_list_is_refused_unread(tmp_path):
    with (tmp_path / "list.csv").open("wb") as file:
        file.truncate(1 << 30)
    with pytest.raises(UsageError, match="at most 32 MiB"):
        read_rows(tmp_path / "list.csv")


TEXT = st.text(st.sampled_from('ab ,;"\t\n#=é'), max_size=8).map(str.strip)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    notes=st.lists(TEXT, min_size=1, max_size=4),
    reason=TEXT,
    delimiter=st.sampled_from(",;\t"),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_an_edit_changes_one_cell_and_can_be_undone(
    tmp_path_factory, notes, reason, delimiter, ending, quoting
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending, quoting=quoting)
    writer.writerow(["model_name", "notes", "xfail_reason", "framework"])
    writer.writerows([f"m{n}", note, "old", "tf"] for n, note in enumerate(notes))
    path = tmp_path_factory.getbasetemp() / "edited.csv"
    path.write_bytes(text.getvalue().encode())
    line = read_rows(path)[0].line
    edit_cells(path, {line: {"xfail_reason": reason}})
    rows = read_rows(path)
    assert [row.notes for row in rows] == notes
    assert [row.xfail_reason for row in rows] == [reason] + ["old"] * (len(notes) - 1)
    edit_cells(path, {line: {"xfail_reason": "old"}})
    restored = path.read_bytes().decode()
    assert text.getvalue() in (restored, restored.replace('"old"', "old", 1))


@pytest.mark.parametrize("above", ["", "model_name,framework\n"])
def test_conflict_markers_are_refused(tmp_path, above):
    sides = ["model_name,framework\na,tf\n", "b,tf\n"] if not above else ["a,tf\n", "b,tf\n"]
    path = tmp_path / "list.csv"
    path.write_text(f"{above}<<<<<<< HEAD\n{sides[0]}=======\n{sides[1]}>>>>>>> theirs\n")
    with pytest.raises(UsageError, match=r"list.csv:\d: a conflict marker"):
        read_rows(path)


def test_the_marks_file_may_have_a_byte_order_mark_and_no_conflict(tmp_path):
    (path := tmp_path / "list.csv").write_text("model_name,framework\na,tf\n")
    marks, text = tmp_path / "list.marks.json", '{"format": 1, "cases": {}}'
    for encoding in ("utf-8-sig", "utf-16"):
        marks.write_text(text, encoding)
        assert read_rows(path)
    marks.write_text(f"<<<<<<< HEAD\n{text}\n=======\n{text}\n>>>>>>> theirs\n")
    with pytest.raises(UsageError, match=r"marks.json:1: a conflict marker"):
        read_rows(path)


@pytest.mark.parametrize("cell", ["n=3 n=8", "x:f32[1] x:f32[2]"])
def test_a_name_given_twice_in_inputs_is_refused(tmp_path, cell):
    (path := tmp_path / "list.csv").write_text(f"model_name,framework,inputs\na,tf,{cell}\n")
    with pytest.raises(UsageError, match="twice"):
        read_rows(path)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["m.mlir", "--framework=torch"], "--framework: torch cannot load m.mlir"),
        (["m.mlir"], "--data: m.mlir needs its inputs"),
        (["listed", "--atol=inf"], "--atol: inf would pass any number"),
        (["listed", "--rtol=much"], "--rtol: "),
    ],
)
def test_an_error_in_what_was_typed_names_its_option(suite, words, message):
    (suite.root / "m.mlir").touch()
    suite.row("listed")
    ran = suite.shark("check", *words)
    assert ran.status == 2 and message in ran.output and "column" not in ran.output
