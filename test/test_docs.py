import re
import runpy
import shutil

from conftest import ROOT


def test_the_config_page_is_current():
    assert (ROOT / "docs/config.md").read_text() == runpy.run_path(str(ROOT / "docs/config_page.py"))["page"]()


def test_the_python_examples_run(arm_run, tmp_path, monkeypatch):
    shutil.copytree(arm_run.folder, tmp_path / "runs/arm")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)), names)
    assert names["plan"].converged
    assert (names["states"].shape, names["command"].shape) == ((101, 14), (7,))
