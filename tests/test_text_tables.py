"""Manifests, priors and truth tables as people and spreadsheets write them: the right values, or the cause."""

import sys

import astropy.units as u
import numpy as np
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose

from astro_cgo.astrometry.grid import Grid
from astro_cgo.errors import InputError, MissingExtraError
from astro_cgo.io.manifest import read_manifest
from astro_cgo.labels.truth import read_truth
from astro_cgo.tables.positions import pixel_positions
from astro_cgo.tables.reader import read_table

GRID = Grid((2000, 2000), None)
SOURCES = [(60, 61, 1800.0), (1200, 7, -2.5)]


@pytest.fixture
def write(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write


def sources(path):
    return [tuple(row) for row in read_truth(str(path), GRID, "image")[1]["px", "py", "snr"]]


@pytest.mark.parametrize(
    "text",
    [
        "id,x,y,flux\n#1,60,61,1800\n#2,1200,7,-2.5\n",
        'id,x,y,flux\n"#1",60,61,1800\n# 5,9,9,9\n#a remark\n2,1200,7,-2.5\n',
        'x,y,flux\n60,61,"1,800.0"\n"1,200.0",7,-2.5\n',
        'x,y,flux\n60,61,"1,800"\n1200,7,-2.5\n',
        "x;y;flux\n60,0;61,000;1.800,0\n1\N{NO-BREAK SPACE}200,0;7,000;\N{MINUS SIGN}2,5\n",
        "sep=;\nStars with x and y positions;;\n;;\nX ;Y ;Flux \n60;61;1800\n;;\n1200;7;-2.5\n",
        "# x and y are in pixels\n# x y flux\n60\t61   1.8e3\n 1200.000 7.000 -2.5\n",
        "#,x,y,flux,\n1,60,61,1800,\n2,1200,7,-2.5,\n",
        "| x | y | flux |\n|---|---|---|\n| 60 | 61 | 1800 |\n| 1200 | 7 | -2.5 |\n",
        'x,y,flux,note\n60,61,1800,"two\nlines"\n1200,7,-2.5,5" across\n,,3,no position\n',
        "# 1 X_IMAGE\n# 2 Y_IMAGE\n# 3 XY_IMAGE Covariance of x and y\n# 4 FLUX_AUTO\n61 62 0 1800\n1201 8 0 -2.5\n",
    ],
)
def test_catalogues_that_are_read(write, text):
    assert sources(write(text)) == SOURCES


@pytest.mark.parametrize("form", ["ecsv", "ipac", "rdb", "mrt", "commented_header", "fixed_width", "rst", "tab"])
def test_astropys_text_formats(tmp_path, form):
    Table(rows=SOURCES, names=["x", "y", "flux"]).write(tmp_path / "table.txt", format=f"ascii.{form}")
    assert sources(tmp_path / "table.txt") == SOURCES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,x,y\n#1,60,61\n2,5,7\n", "line 2 .* starts with #"),
        (
            "# %ECSV 1.0\n# ---\n# datatype:\n# - {name: id, datatype: string}\n# - {name: x, datatype: int64}\n"
            "# - {name: y, datatype: int64}\nid x y\n#1 60 61\nb 5 7\n",
            "line 8 .* starts with #",
        ),
        ('x,y,flux\n60,61,"1,800"\n5,7,25\n', "'flux' .* '1,800'"),
        ("x;y;flux\n60,5;61,5;1.800\n5;7;25\n", "'flux' .* '1.800'"),
        ("x;y;flux\n60;61;1,5\n5;7;2.5\n", "'flux' .* '1,5'"),
        ("x,y,flux\n60,61,1,800.0\n", "line 2 .* more cells"),
        ("x y flux\n60 61 3\n5 7\n", "line 3 .* 2 cells"),
        ("x,y,flux\n60,61,3\n5,7,#DIV/0!\n", "row 2 .* '#DIV/0!' in column 'flux'"),
        ("x,y\npix,pix\n60,61\n", "row 1 .* 'pix'"),
        ('x,y,note\n60,61,"bright\n5,7,faint\n', "line 2 .* quote"),
        ("x,y,target\n60,61,WAHR\n", "'wahr' in column 'target'"),
        ("id,x,y\n1,60,61\n2,5,7\nTotal,65,68\n", "line 4 .* totals"),
        ("60,61\n5,7\n", "no positions"),
        ("", "no positions"),
    ],
)
def test_catalogues_that_are_refused(write, text, cause):
    with pytest.raises(InputError, match=cause):
        sources(write(text))


def test_only_sexagesimal_right_ascensions_are_hours(write, make_wcs):
    grid = Grid((200, 200), make_wcs(sky=(15, -2)))
    for row in ("01:00:00;-02:00:00", "1h00m00s;-2d00m00s", "01 00 00;-02 00 00", "15,0;-2,0", "15;-2"):
        positions = pixel_positions(read_table(write(f"id;RA;Dec\na;{row}\nb;;\n")), grid, "the prior")
        assert_allclose(positions, [[100, 100], [np.nan, np.nan]], atol=1e-6)
    assert_allclose(pixel_positions(Table({"ra": [1] * u.hourangle, "dec": [-2]}), grid, ""), [[100, 100]], atol=1e-6)
    with pytest.raises(InputError, match=r"'15\.0'"):
        pixel_positions(Table({"ra": ["15.0"], "dec": [-2]}), grid, "the prior")
    with pytest.raises(InputError, match="one way"):
        pixel_positions(Table({"ra": ["1:00:00", "15.0"], "dec": [-2, -2]}), grid, "the prior")


def test_parquet_names_its_extra(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(MissingExtraError, match=r'pyarrow.*"parquet"'):
        read_table(write("", "table.parquet"))


BARE = {"field1": ["a.fits"], "field2": ["b.fits"]}
NAMED = {"n": ["a.fits"], "s": ["b.fits"]}


@pytest.mark.parametrize(
    ("text", "files"),
    [
        ("a.fits\nb.fits\n", BARE),
        ("Fields of the March run\n\n# c.fits\na.fits\n#the second night\nb.fits", BARE),
        ('Image file list,\na.fits,\n"b.fits",\n', BARE),
        ("Targets\n\na.fits\nb.fits\n", BARE),
        ("Path\na.fits\nb.fits\n", BARE),
        ("a.fitz\nb.fits\n", {"field1": ["a.fitz"], "field2": ["b.fits"]}),
        (
            "2.5,0.1 g.fits\na.asdf, b.fit[SCI,1] c.FITS",
            {"field1": ["2.5,0.1 g.fits"], "field2": ["a.asdf", "b.fit[SCI,1]", "c.FITS"]},
        ),
        ("Fields; March, 2024\n\nname,files\nn,a.fits\ns,b.fits\n", NAMED),
        ("Name;Deep survey\nMade on;2024-03-01\n;\nName;Files\nn;a.fits\ns;b.fits\n", NAMED),
        ("# name,files\nn,a.fits\n# w,c.fits\ns,b.fits\n", NAMED),
        ("name,files,note\nn,a.fits\ns,b.fits,like a.fits\ns,,x\ns,,y\n", NAMED),
        ("name,files\n#1,a.fits\n#2,b.fits\n", {"#1": ["a.fits"], "#2": ["b.fits"]}),
    ],
)
def test_manifests(write, text, files):
    path = write(text)
    requests = read_manifest(path)
    assert {name: request.files for name, request in requests.items()} == {
        name: [str(path.parent / file) for file in names] for name, names in files.items()
    }
    assert all(request.bands is None for request in requests.values())


@pytest.mark.parametrize("title", ["", "Two fields\n"])
def test_headings_name_the_bands(write, title):
    requests = read_manifest(write(f"{title}g;r\na.fits;\nc.fits;d.fitz\n;e.fits\n"))
    assert [request.bands for request in requests.values()] == [["g"], ["g", "r"], ["r"]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,files\n#1,a.fits\nb,b.fits\n", "line 2 .* starts with #"),
        ("#a.fits\nb.fits\n", "line 1 .* starts with #"),
        ("name,files\nfield2,a.fits\n,b.fits\n", "line 3 .* no name"),
        ('name,files\nn,"a.fits\ns,b.fits\n', "line 2 .* quote"),
        ("", "names no files"),
    ],
)
def test_manifests_that_are_refused(write, text, cause):
    with pytest.raises(InputError, match=cause):
        read_manifest(write(text))
