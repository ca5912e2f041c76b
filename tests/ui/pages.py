"""Run a page without a browser."""

import re
from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

from crossbits.ui.shared import jobs, visitors
from crossbits.utils.paths import APP_ROOT


def mostly_slow(cases, *quick):
    """Return a test's cases, with all but these marked as slow."""
    return [case if case in quick else pytest.param(case, marks=pytest.mark.slow) for case in cases]


def visit(page, /, visitor=None, **url):
    """Open a page in a new session; with `visitor`, as another tab of that app's browser."""
    app = AppTest.from_file(str(APP_ROOT / "app.py"), default_timeout=120)
    app.switch_page(f"pages/{page}.py")
    app.query_params.update({name: str(value) for name, value in url.items()})
    if visitor:
        app.session_state["visitor"] = visitor.session_state["visitor"]
    return rerun(app)


def rerun(element):
    app = element.run()
    assert not app.exception, "\n".join([app.exception[0].message, *app.exception[0].stack_trace])
    return app


def press(app, label):
    return rerun(labelled(app.button, label).click())


def finish(app):
    """Wait for every job, and draw the page again."""
    for job in [job for owned in jobs._jobs.values() for job in owned]:
        job.thread.join(120)
    return rerun(app)


def act(app, label):
    return finish(press(app, label))


def upload(app, label, *files):
    given = [(file.name, file.read_bytes(), "application/octet-stream") for file in files]
    box = labelled(app.file_uploader, label)
    return rerun(box.set_value(given if box.accept_multiple_files else given[0]))


def labelled(elements, label):
    return next(element for element in elements if element.label.startswith(label))


def url(app):
    return {name: value[-1] if isinstance(value, list) else value for name, value in app.query_params.items()}


def html(app):
    return "".join(element.proto.body for element in app.get("html"))


def shown(app):
    return re.findall(r'<img class="picture" src="[^"]+" alt="([^"]+)"', html(app))


def everything(app):
    """Return all that the page was sent, as text."""
    return "".join(str(getattr(node, "proto", "")) for node in app)


def visitors_folder(app):
    return Path(visitors._ROOT.name, app.session_state["visitor"])


def chips(app):
    return [button.label.rpartition(") ")[2] for button in app.button if button.key.startswith("chip-")]


def warnings(app):
    return " ".join(warning.value for warning in app.warning)


def notices(app):
    return " ".join(info.value for info in app.info)
