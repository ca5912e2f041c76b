"""Run a page without a browser."""

from streamlit.testing.v1 import AppTest

from crossbits.paths import APP_ROOT


def visit(page, **url):
    app = AppTest.from_file(str(APP_ROOT / "app.py"), default_timeout=120)
    app.switch_page(f"pages/{page}.py")
    app.query_params.update({name: str(value) for name, value in url.items()})
    return rerun(app)


def rerun(element):
    app = element.run()
    assert not app.exception, "\n".join([app.exception[0].message, *app.exception[0].stack_trace])
    return app


def labelled(elements, label):
    return next(element for element in elements if element.label.startswith(label))


def html(app):
    return "".join(element.proto.body for element in app.get("html"))


def warnings(app):
    return " ".join(warning.value for warning in app.warning)
