"""What a page shows, read in one form from a browser's document and from what a new visitor is sent."""

import base64
import html
import re

import numpy as np

_READ_DOCUMENT = """() => {
    const all = (selector, root = document) => [...root.querySelectorAll(selector)];
    const of = id => all(`[data-testid=${id}]`);
    const input = widget => widget.querySelector('input');
    const named = (id, value) => of(id).map(w => [input(w).getAttribute('aria-label'), value(w)]);
    const heights = plot => (plot._fullData ?? []).map(trace => trace.y && Array.from(trace.y));
    return {
        controls: [
            ...named('stSlider', w => input(w).getAttribute('aria-valuetext')),
            ...named('stSelectbox', w => input(w).value),
            ...named('stTextInput', w => input(w).value),
            ...named('stCheckbox', w => input(w).checked),
            ...named('stMultiSelect', w => all('[data-tag]', w).map(tag => tag.textContent)),
            ...all('[role=radiogroup]').map(group =>
                [group.getAttribute('aria-label'), group.querySelector('[aria-checked=true]').textContent]),
        ],
        chips: all('[class*=st-key-chip-]').map(chip => chip.className.match(/st-key-(chip-\\S+)/)[1]),
        pictures: all('.card img, .pair img').map(image => image.src),
        names: all('.st-key-hits img.picture').map(image => image.alt),
        cells: all('.grids button').map(cell => cell.title),
        summary: all('.summary').map(line => line.textContent),
        scores: of('stMetricValue').map(score => score.textContent),
        alerts: of('stAlert').filter(a => !a.closest('[class*=st-key-outcome-]')).map(a => a.textContent),
        figures: all('.js-plotly-plot').map(plot => [plot.layout?.yaxis?.title?.text, heights(plot)]),
    };
}"""


def from_browser(page):
    return page.evaluate(_READ_DOCUMENT)


def from_client(client):
    controls = [
        *((w.label, w.options[int(w.default[0])]) for w in client.all("slider")),
        *((w.label, w.options[w.default]) for w in client.all("selectbox")),
        *((w.label, w.default) for w in client.all("text_input", "checkbox")),
        *((w.label, [w.options[i] for i in w.default]) for w in client.all("multiselect")),
        *((w.label, w.options[w.default[0]].content) for w in client.all("button_group")),
    ]
    markup = client.html()
    return {
        "controls": controls,
        "chips": [found for button in client.all("button") for found in re.findall("chip-.+", button.id)],
        "pictures": re.findall(r'<img class="(?:picture|bits)" src="([^"]+)"', _without_query_code(markup)),
        "cells": [html.unescape(title) for title in re.findall(r'data-cell="\S+" title="([^"]+)"', markup)],
        "summary": [
            html.unescape(re.sub("<.*?>", "", s)) for s in re.findall('"summary">(.*?)</span>', markup)
        ],
        "scores": [metric.body for metric in client.all("metric")],
        "alerts": [alert.body for alert in client.all("alert")],
        "figures": [(axis, [_numbers(t.get("y")) for t in traces]) for axis, traces in client.figures()],
    }


def differences(shown, sent):
    """Return the parts in which two readings differ. Times, and the tab's own pins, may."""
    first, second = _comparable(shown), _comparable(sent)
    return {part: (first[part], second[part]) for part in second if first[part] != second[part]}


def _comparable(reading):
    figures = [traces for axis, traces in reading["figures"] if axis not in ("seconds", "held-out score")]
    return {
        "controls": sorted((_letters(label), value) for label, value in reading["controls"]),
        "chips": reading["chips"],
        "cells": reading["cells"],
        "pictures": [hash(source) for source in reading["pictures"]],
        "summary": [re.sub(r"[\d.]+ ms", "", line) for line in reading["summary"]],
        "scores": reading["scores"],
        "alerts": [_letters(re.sub("^info", "", alert)) for alert in reading["alerts"]],
        "figures": [[_total(ys) for ys in traces] for traces in figures],
    }


def _total(heights):
    return round(
        sum(height for height in heights or () if isinstance(height, int | float) and height == height), 3
    )


def _letters(text):
    return re.sub(r"[\W_]+", "", text)


def _without_query_code(markup):
    return re.sub('<span class="code">.*?</span>', "", markup)


def _numbers(values):
    if isinstance(values, dict):  # how Plotly sends an array
        return np.frombuffer(base64.b64decode(values["bdata"]), values["dtype"]).tolist()
    return values
