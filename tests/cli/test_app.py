from agnz.catalogue import as_arrow
from agnz.cli.app import main


def test_lists_may_be_typed_with_spaces(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sources.csv").write_text("name,ra,w1mpro\nA,1.0,15.0\n")
    line = "predict -m radio -o out.csv --keep name ra --z-edges 0.5, 2 sources.csv"
    assert main(line.split()) == 0
    names = as_arrow("out.csv").schema.names
    assert names[:3] == ["name", "ra", "p_lerg"]
    assert "p_z_0p5_2" in names
