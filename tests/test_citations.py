import pytest

import agnz
from agnz.cli.app import main


def first_authors(papers):
    return {paper.split()[0] for paper in papers}


def test_a_result_cites_the_surveys_that_it_read_and_no_others():
    sources, model = agnz.example("point_sources")[:20], agnz.load("quasar")
    own = set(model.provenance.get("citations", ()))
    both = set(model.predict(sources).citations)
    optical = set(model.predict(sources, columns={"wise": "none"}).citations)
    assert {"York", "Wright", "Schlegel"} <= first_authors(both)
    assert first_authors(both - optical) == {"Wright"} - first_authors(own)
    assert own <= optical


@pytest.mark.parametrize(("name", "has_record"), [("result.fits", True), ("result.csv", False)])
def test_cite_prints_the_models_papers_or_asks_for_the_model(name, has_record, tmp_path, capsys):
    path = str(tmp_path / name)
    agnz.load("glowacki2017").predict(agnz.example("radio_sources")[:20]).write(path)
    if not has_record:
        assert main(["cite", path]) == 1
        assert "--model" in capsys.readouterr().err
    assert main(["cite", path, *([] if has_record else ["--model", "glowacki2017"])]) == 0
    assert {"Glowacki", "Ching", "Wright"} <= first_authors(capsys.readouterr().out.splitlines())
