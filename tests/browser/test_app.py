"""The real app in real Chromium."""

import csv
import json
import re
import zipfile

import pytest
from playwright.sync_api import expect

from crossbits import Collection
from crossbits.collection.search.steps import shortlist_length
from harness.driving import new_visitor, served, settle, slider
from harness.protocol import Client
from tests.browser.reading import from_browser
from tests.browser.walk import walk
from tests.sources import SAMPLE, TITLES, make_source, picture, sample_link

pytestmark = pytest.mark.slow

HEADINGS = {
    "/playground": "Playground",
    "/how_it_works": "How it works",
    "/compare": "Compare the methods",
    "/collections": "Collections",
    "/search": "Search pictures",
}


def hits(page):
    return page.locator(".st-key-hits .card .words")


def ask(page, words):
    page.get_by_label("Type a few words").fill(words)
    page.keyboard.press("Enter")


def upload(page, *files):
    page.get_by_test_id("stMain").locator("input[type=file]").first.set_input_files(files)


def go_to(page, title):
    page.locator(".st-key-menu a").filter(has_text=title).click()
    expect(page.locator("h3").first).to_contain_text(title)
    settle(page)


def press(page, name):
    settle(page).get_by_role("button", name=name, exact=True).last.click()


def choose(page, name):
    settle(page).get_by_test_id("stButtonGroup").get_by_text(name, exact=True).click()


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("button", name=name).first.click()
    return download.value.path()


def scores(page):
    return page.get_by_test_id("stMetricValue").all_inner_texts()


def test_words_find_pictures_an_upload_finds_texts_and_both_join(visit):
    page = visit()
    expect(hits(page).first).to_contain_text("Horse")
    ask(page, "Lemons!")
    expect(hits(page).first).to_contain_text("Lemon")
    settle(page)
    assert page.locator(".st-key-hits img.picture").evaluate_all("all => all.every(i => i.naturalWidth > 0)")
    expected = Collection.sample().search("lemon", k=12, rerank=False)
    assert page.locator(".st-key-hits .distance").all_inner_texts() == [
        f"distance {hit.distance}" for hit in expected
    ]
    with downloaded(page, "Download CSV").open(encoding="utf-8-sig", newline="") as file:
        assert [row["image"] for row in csv.DictReader(file)] == [hit.image for hit in expected]

    upload(page, picture("cactus"))
    expect(page.locator(".summary")).to_contain_text("12 texts")
    expect(hits(page).first).to_contain_text("Cactus")
    settle(page).get_by_text("Combine with the current query").click()
    ask(settle(page), "plant")
    expect(page.locator(".query")).to_contain_text("Joint query")
    page.set_viewport_size({"width": 1000, "height": 500})
    settle(page).get_by_text("Combine with the current query").click()
    settle(page).get_by_role("button", name="More like this").last.click()
    expect(page.locator(".query")).to_contain_text("More like this")
    expect(page.locator(".query")).to_be_in_viewport()


def test_a_click_on_a_hit_opens_it_and_back_and_reload_follow(visit):
    page, (_, hit) = visit("/?q=lemon"), Collection.sample().search("lemon", k=2, rerank=False)
    dialog, box = page.get_by_role("dialog"), page.locator(".st-key-hits img.picture").nth(1).bounding_box()
    caption = hits(page).nth(1).bounding_box()
    page.mouse.click(caption["x"] + 20, caption["y"] + 10)
    expect(dialog.locator(".why")).to_contain_text(f"lemon +{128 - hit.distance}")
    expect(dialog).to_contain_text(str(hit.path))
    expect(dialog).to_contain_text(hit.text)
    assert dialog.locator("img").bounding_box()["height"] > 2 * box["height"]
    page.reload()
    expect(settle(page).get_by_role("dialog")).to_contain_text(str(hit.path))
    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile(r"\?q=lemon$"))
    for count in (1, 0):
        settle(page).go_back()
        expect(dialog).to_have_count(count)


def test_a_page_of_hits_is_kept_through_the_menu_unless_the_query_changes(visit):
    page = visit("/?q=lemon", viewport={"width": 1400, "height": 500})
    page.get_by_role("button", name="Next").click()
    expect(page.locator(".summary")).to_contain_text("page 2")
    expect(page.locator(".st-key-chips-query")).to_be_in_viewport()
    for words, rank in (("lemon", "#13"), ("bus", "#1")):
        go_to(page, "How it works")
        ask(page, words)
        go_to(settle(page), "Search")
        expect(page.locator(".st-key-hits .facts b").first).to_have_text(rank)


def test_the_query_survives_a_tour_of_the_menu_and_a_reload(visit):
    page = visit("/?minus=green&q=red+fruit&combine=on")
    page.locator(".st-key-ask input[type=file]").set_input_files(picture("bus"))
    expect(page).to_have_url(re.compile("upload="))
    address, found = settle(page).url, hits(page).all_inner_texts()
    for title in ("Playground", "How it works", "Collections"):
        go_to(page, title)
        page.reload()
        settle(page)
    go_to(page, "Search")
    assert (page.url, hits(page).all_inner_texts()) == (address, found)
    go_to(page, "Playground")
    page.get_by_role("tab", name="Keep this model").click()
    page.get_by_role("link", name="Use on the search page").click()
    expect(page).to_have_url(re.compile(r"method=playground&minus=green&q=red\+fruit.*&upload="))


def test_a_phones_first_screen_shows_a_hit(visit):
    page = visit(viewport={"width": 390, "height": 664})
    expect(page.locator(".st-key-hits img.picture").first).to_be_in_viewport(ratio=0.5)


@pytest.mark.parametrize("path", HEADINGS)
def test_a_cold_server_opens_at_a_deep_link(visit, tmp_path, path):
    with served(tmp_path) as address:
        page = visit(address + path)
        expect(page.locator("h3").first).to_contain_text(HEADINGS[path])
        expect(page.get_by_role("link", name="How it works")).to_be_visible()
        assert (
            page.locator(".card, .js-plotly-plot, .pair").count() and not page.get_by_role("dialog").count()
        )


def test_a_query_lives_in_the_url_and_survives_a_page_switch_but_stays_its_visitors(visit):
    page = visit("/?k=5")
    ask(page, "red apple")
    page.get_by_role("radio", name="Re-ranked").click()
    expect(page.locator(".summary")).to_contain_text(f"best {shortlist_length(len(SAMPLE))} re-ranked")
    expect(page).to_have_url(re.compile("order=reranked"))
    found = hits(settle(page)).all_inner_texts()
    assert len(found) == 5 and hits(visit(page.url)).all_inner_texts() == found

    upload(page, picture("tulip"))
    expect(page.locator(".summary")).to_contain_text("5 texts")
    texts = hits(settle(page)).all_inner_texts()
    go_to(page, "Collections")
    page.reload()
    go_to(settle(page), "Search")
    assert hits(page).all_inner_texts() == texts != found
    page.reload()
    assert hits(settle(page)).all_inner_texts() == texts
    expect(visit(page.url).get_by_text("names an upload that is not here")).to_be_visible()
    for _ in range(3):
        page.go_back()
        settle(page)
    assert hits(page).all_inner_texts() == found


def test_the_first_screen_shows_the_subject_and_one_click_sets_plmh_beside_it(visit):
    page = visit(viewport={"width": 1366, "height": 768})
    expect(page.locator("h3")).to_contain_text(re.compile("crossbits.*hashing"))
    for shown in (page.get_by_text("times smaller"), page.locator(".query .bits"), hits(page).nth(5)):
        expect(shown).to_be_in_viewport(ratio=1)
    assert len({hits(page).nth(place).bounding_box()["y"] for place in range(6)}) == 1
    page.get_by_role("button", name="Side by side with PLMH").click()
    expect(page.locator(".summary b")).to_have_text([re.compile("UCMFH, 256"), re.compile("PLMH, 256")])
    expect(page.locator(".st-key-hitsbeside .both").first).to_be_in_viewport()
    page = visit("/how_it_works", viewport={"width": 1366, "height": 768})
    expect(page.get_by_role("button", name="Next: why hash?")).to_be_in_viewport()
    assert not page.locator(".katex").count()


def test_controls_used_while_a_model_trains_all_count(visit):
    page = visit("/?bits=128")
    page.get_by_role("combobox", name="Model", exact=True).click()
    page.get_by_role("option", name="PLMH").click()
    page.get_by_text("Learn from the labels").click()
    ask(page, "lemon")
    expect(page).to_have_url(re.compile("method=plmh&q=lemon&use_labels=on"))
    expect(settle(page).get_by_text("PLMH has learned from the labels")).to_be_visible()


def test_new_words_never_open_on_a_further_page(visit):
    page = visit("/?q=lemon&k=4")
    page.get_by_label("Type a few words").fill("bus")
    page.get_by_role("button", name="Next").click(delay=20)
    expect(hits(page).first).to_contain_text(re.compile("bus", re.IGNORECASE))
    assert "page" not in settle(page).url and "page 2" not in page.locator(".summary").inner_text()


def select(page, label, option):
    settle(page).get_by_role("combobox", name=label, exact=True).click()
    page.get_by_role("option", name=option).click()
    return settle(page)


def test_controls_that_leave_the_page_come_back_as_they_were(visit):
    page = visit("/playground?data=blobs")
    before = from_browser(page)["controls"], scores(page)
    for label, there, back in (("Data", "A feature file", "four blobs"), ("Method", "PLMH", "UCMFH")):
        select(select(page, label, there), label, back)
        assert (from_browser(page)["controls"], scores(page)) == before
    slider(page, "Seed").press("ArrowRight")
    expect(page).to_have_url(re.compile(r"\?data=blobs&method=ucmfh&seed=1$"))


def test_back_undoes_a_switch_of_features_on_every_page(visit):
    page = visit(f"/?like={sample_link(5)}")
    go_to(select(page, "Features", "SigLIP"), "Collections")
    for features in ("SigLIP", "Extended SIFT and LDA"):
        page.go_back()
        expect(page.locator(".summary")).to_contain_text(f"on {features}")


def test_a_short_random_walk(browser, tmp_path):
    slow = ("Runs", "Sweep", "Row solver", "Features", "Visual words")
    counts = walk(browser, tmp_path, 10, seed=2, avoided=slow, starts=("/", "/playground?size=100"))
    assert counts["hits checked"] and counts["scores checked"]


def test_a_slider_retrains_a_link_reproduces_the_run_and_the_model_reaches_search(visit):
    page = visit("/playground?size=200")
    before = scores(page)
    slider(page, "Bits").press("ArrowLeft")
    expect(page.locator(".run")).to_contain_text("24 bits")
    expect(page.get_by_test_id("stMetricDelta")).to_have_count(2)
    assert scores(settle(page)) != before and scores(visit(page.url)) == scores(page)

    cards = page.locator(".card .words").all_inner_texts()
    box = page.locator(".map .point").nth(3).bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    expect(page.locator(".map .tip img")).to_be_visible()
    words = page.locator(".map .tip").inner_text()
    page.mouse.down()
    page.mouse.up()
    expect(page).to_have_url(re.compile(r"item=\d+"))
    after = settle(page).locator(".card .words").all_inner_texts()
    assert after != cards and after[0].startswith(words[:12])
    expect(page.locator(".map .hit")).to_have_count(len(after) - 1)

    settle(page).get_by_role("tab", name="Keep this model").click()
    assert "reproduce.py" in zipfile.ZipFile(downloaded(page, "Download the model")).namelist()
    page.get_by_role("link", name="Use on the search page").click()
    expect(page.get_by_text("As you trained it")).to_be_visible()
    expect(page.locator(".summary")).to_contain_text("12 pictures by UCMFH, 24 bits")
    assert hits(visit(page.url)).all_inner_texts() == hits(page).all_inner_texts()


NEVER_GIVE_UP_THE_HOLD = """const later = setTimeout;
window.setTimeout = (call, ...more) => call.name === 'release' ? 0 : later(call, ...more)"""
# Holds the server's messages back from the scores on, while `held` is a list.
HOLD_THE_SCORES = """window.WebSocket = class extends WebSocket {
    constructor(...given) {
        super(...given);
        this.addEventListener('message', (event) => {
            const isScore = new TextDecoder().decode(event.data).includes('mAP@');
            if (!window.held || !(isScore || held.length)) return;
            event.stopImmediatePropagation();
            held.push(() => this.dispatchEvent(new MessageEvent('message', {data: event.data})));
        });
    }
}"""


def test_the_last_result_stays_marked_as_old_until_the_new_one_is_there(browser, address):
    page = new_visitor(browser)
    page.add_init_script(HOLD_THE_SCORES)
    page.goto(address + "/playground?data=blobs")
    is_marked = "getComputedStyle(document.querySelector('.run'), '::after').visibility === 'visible'"
    before = scores(settle(page))
    assert not page.evaluate(f"window.held = [], {is_marked}")
    slider(page, "Training size").press("ArrowLeft")
    page.wait_for_function(is_marked)
    assert scores(page) == before and "400 items" in page.locator(".run").inner_text()
    page.evaluate("() => { const messages = held; held = null; messages.forEach(deliver => deliver()) }")
    expect(page.locator(".run")).to_contain_text("200 items")
    assert not settle(page).evaluate(is_marked)
    page.context.close()


def test_play_runs_in_the_browser_and_its_one_slider_moves_the_whole_page(browser, address):
    page, sent = new_visitor(browser), []
    page.on("websocket", lambda socket: socket.on("framesent", sent.append))
    page.goto(address + "/playground?data=rings&method=plmh&n_bits=8")
    caption, boundary = page.locator(".map output"), page.locator(".map .boundary").first
    settle(page).get_by_role("button", name="Play").click()
    expect(caption).to_contain_text("Bit 2 of 8")
    sent.clear()
    expect(caption).to_contain_text("Bit 3 of 8")
    assert not sent
    page.get_by_role("button", name="Pause").click()
    paused, step = boundary.get_attribute("d"), page.get_by_label("Step through training")
    expect(page.locator(".run")).to_contain_text(f"PLMH, {step.input_value()} bits")
    assert settle(page).url.endswith(f"step={step.input_value()}") and boundary.get_attribute("d") == paused
    step.press("Home")
    expect(page.locator(".run")).to_contain_text("PLMH, 1 bits")
    settle(page).go_back()
    expect(step).not_to_have_value("1")
    settle(page).get_by_label("Step through training").press("End")
    expect(page.locator(".run")).to_contain_text("PLMH, 8 bits")
    assert "step" not in settle(page).url and "Bit 8 of 8" in caption.inner_text()
    slider(page, "Bits").press("ArrowLeft")
    expect(caption).to_contain_text("Bit 4 of 4")


def test_on_a_phone_pause_stays_in_reach_while_plmh_adds_its_planes(visit):
    page = visit("/playground?method=plmh&size=100", viewport={"width": 390, "height": 664})
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".map .boundary")).to_have_count(2)
    expect(page.get_by_role("button", name="Pause")).to_be_in_viewport(ratio=0.99, timeout=5_000)


def test_rings_are_round_and_an_explanation_covers_no_slider(visit):
    page = visit("/playground?data=rings&method=cca", viewport={"width": 1366, "height": 768})
    box = page.locator(".plane0 svg rect").bounding_box()
    assert box["width"] == pytest.approx(box["height"], rel=0.1)
    slider(page, "Bits").hover(force=True)
    tip = page.locator(".st-key-controls-first > div:hover + div [data-testid=stCaptionContainer]")
    expect(tip).to_have_css("opacity", "1")
    assert tip.bounding_box()["x"] >= page.get_by_test_id("stSidebar").bounding_box()["width"]


def test_a_move_is_drawn_when_its_run_ends_and_not_before(browser, address):
    page = new_visitor(browser)
    page.add_init_script(NEVER_GIVE_UP_THE_HOLD)
    page.goto(address + "/playground?data=blobs")
    settle(page).evaluate("""() => new MutationObserver(() => window.wasStale = true).observe(
        document.querySelector('.st-key-scores'), {subtree: true, attributeFilter: ['data-stale']})""")
    slider(page, "Bits").press("ArrowLeft")
    expect(page.locator(".run")).to_contain_text("24 bits")
    assert not page.evaluate("window.wasStale")
    page.context.close()


def test_play_rests_on_the_random_start_long_enough_to_pause(visit):
    page = visit("/playground?data=blobs")
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".map output")).to_contain_text("The random start")
    page.wait_for_timeout(800)
    page.get_by_role("button", name="Pause").click()
    assert "The random start" in page.locator(".map output").inner_text()


def test_a_link_to_a_sweep_shows_it(visit):
    page = visit("/how_it_works?lesson=plmh", viewport={"width": 1366, "height": 768})
    page.get_by_role("link", name="Sweep the anchors").click()
    expect(page.locator(".st-key-swept .js-plotly-plot")).to_be_in_viewport(ratio=0.95)


def test_a_heat_map_fills_in_stops_and_moves_the_sliders(browser, address, visit):
    page = new_visitor(browser)
    page.goto(address + "/playground?method=scmfh&size=600&sweep=mu&against=gamma")
    expect(page.locator(".grids")).to_be_in_viewport(ratio=0.95)
    page.get_by_role("button", name="Stop the sweep").click()
    expect(page).to_have_url(re.compile(r"cells=\d+"))
    done = settle(page).locator(".grids figure").first.locator("button[class]")
    assert 0 < done.count() == int(re.search(r"cells=(\d+)", page.url)[1]) < 72
    # On a busy machine the map above is drawn only now, when the page has not been scrolled yet.
    page.add_style_tag(content="* { overflow-anchor: none } .st-key-result-figures { padding-top: 600px }")
    expect(settle(page).locator(".grids")).to_be_in_viewport(ratio=0.95, timeout=10_000)
    cells, title = from_browser(page)["cells"], done.first.get_attribute("title")
    assert from_browser(visit(page.url))["cells"] == cells
    done.first.click()
    expect(page).to_have_url(re.compile("mu=0&"))
    expect(slider(settle(page), "gamma")).to_have_attribute("aria-valuetext", "1e-05")
    assert title == f"mu 0, gamma 1e-05: {scores(settle(page))[0]}" and from_browser(page)["cells"] == cells
    page.context.close()


def test_a_projector_shows_the_controls_scores_map_and_hits_and_figures_download(visit):
    page = visit("/playground?mu=10&tab=bits", viewport={"width": 1366, "height": 768})
    for shown in (
        slider(page, "Bits"),
        slider(page, "Seed"),
        page.locator(".map .panels"),
        page.locator(".cards"),
    ):
        box = shown.bounding_box()
        assert box["y"] + box["height"] <= 768
    drawing = downloaded(page, "SVG").read_text(encoding="utf-8")
    assert all(f">{name}<" in drawing for name in ("first main axis", "second main axis", "text", "mammal"))
    assert drawing.count("<use ") == drawing.count("data:image/webp") == 60
    assert downloaded(page, "PNG").read_bytes().startswith(b"\x89PNG")
    page.locator(".js-plotly-plot").first.hover()
    drawing = downloaded(page, "Download plot").read_text(encoding="utf-8")
    assert all(f">{name}<" in drawing for name in ("bit", "share at +1", "image", "text"))


def test_each_lesson_draws_its_formulas_and_opens_the_playground(visit):
    page = visit("/how_it_works?q=lemon")
    for title, lesson in (("UCMFH", "ucmfh"), ("SCMFH", "scmfh"), ("KCMFH", "kcmfh"), ("PLMH", "plmh")):
        choose(page, title)
        expect(page).to_have_url(re.compile(f"lesson={lesson}"))
        assert settle(page).locator(".katex-display").count() and page.locator(".js-plotly-plot").count()
    page.locator(".st-key-try a").first.click()
    expect(page.locator(".run")).to_contain_text("PLMH")
    expect(page).to_have_url(re.compile("playground.*method=plmh"))


def test_a_querys_road_fits_a_screen_and_its_open_step_follows_the_history(visit):
    page = visit("/how_it_works?lesson=query", viewport={"width": 1366, "height": 768})
    opened = page.locator(".step.open b")
    expect(page.locator(".step").last).to_be_in_viewport(ratio=1)
    for title in ("Sign and pack", "Scan"):
        press(page, title)
        expect(opened).to_contain_text(title)
    expect(page.get_by_text("5. The scan compares")).to_be_in_viewport()
    settle(page).go_back()
    expect(opened).to_have_text("4. Sign and pack")
    page.reload()
    expect(settle(page).get_by_text("4. Only the signs are kept")).to_be_visible()


def test_a_race_goes_on_when_its_visitor_leaves_and_another_sees_the_same_times(visit):
    first, second = visit("/how_it_works?lesson=speed"), visit("/how_it_works?lesson=speed")
    for page in (first, second):
        page.get_by_role("button", name="Run the race").click()
    expect(first).to_have_url(re.compile("race=on"))
    first.get_by_test_id("stButtonGroup").get_by_text("The idea").click()
    expect(first).to_have_url(re.compile("lesson=idea"))
    settle(first).go_back()
    times = [page.locator(".table").filter(has_text="10,000,000") for page in (first, second)]
    expect(times[0]).to_contain_text("* · 2.56 GB")
    assert times[0].inner_text() == times[1].inner_text()


def test_a_comparison_downloads_what_it_was_asked_for(visit):
    page = visit("/compare?data=rings&methods=plmh|cca&lengths=8")
    records = json.loads(downloaded(page, "Download JSON").read_text())
    means = {(record["method"], record["display_name"]): record["mean"] for record in records}
    assert len(records) == 4 and means["plmh", "PLMH"] > means["cca", "CCA + ITQ"] + 0.1


def test_uploads_become_a_collection_whose_text_stays_text(visit, tmp_path):
    caption = "<img src=x onerror=document.title=1> **zebra** [link](x) :smile:"
    source = make_source(tmp_path, extra=[("horse.webp", caption, "<b>x</b>"), ("*gone*.png", "lost", "")])
    page = visit("/collections?task=build")
    upload(page, source, *(tmp_path / f"{title}.webp" for title in TITLES[:12]))
    page.get_by_label("Name", exact=True).fill("my emoji")
    expect(page.get_by_text("13 uploaded")).to_be_visible()
    page.get_by_role("button", name="Build", exact=True).click()
    expect(page.locator("[class*=st-key-job-], [class*=st-key-outcome-]").first).to_be_visible()
    page.reload()
    expect(page.get_by_text("Built my emoji with 13 items")).to_be_visible()
    expect(page.get_by_text("row 15 (*gone*.png): The picture file is missing.")).to_be_visible()

    go_to(page, "Search")
    ask(page, "zebra")
    expect(hits(page).first).to_have_text(caption)
    assert not page.locator("img[src=x]").count()

    go_to(page, "Collections")
    choose(page, "Download")
    (tmp_path / "moved.zip").write_bytes(downloaded(page, "Download the collection").read_bytes())
    choose(page, "Delete")
    page.get_by_text("Delete my emoji for good").click()
    settle(page).get_by_role("button", name="Delete", exact=True).dblclick()
    settle(page)
    expect(page.get_by_text("Deleted my emoji.")).to_be_visible()
    choose(page, "Open a download")
    upload(settle(page), tmp_path / "moved.zip")
    page.wait_for_url(re.compile("zip="))  # while the page is drawn again, it briefly has both forms
    expect(settle(page).get_by_label("Name for it")).to_have_value("moved")
    press(page, "Open")
    expect(page.locator(".st-key-items img.picture")).to_have_count(12)
    settle(page).get_by_text("A card for each caption").click()
    expect(page.locator(".st-key-items img.picture")).to_have_count(13)


@pytest.mark.parametrize(
    "path", ["/", "/playground?data=rings", "/how_it_works", "/how_it_works?q=lemon", "/collections"]
)
def test_nothing_spills_past_a_phones_edge(visit, path):
    page = visit(path, viewport={"width": 390, "height": 800}, color_scheme="dark")
    assert page.get_by_test_id("stMain").evaluate("main => main.scrollWidth <= main.clientWidth")


@pytest.mark.parametrize(
    ("headers", "is_host"),
    [({}, True), *(({name: "for=class"}, False) for name in ("X-Forwarded-For", "Forwarded", "X-Real-IP"))],
)
def test_a_visitor_behind_a_proxy_cannot_name_the_hosts_files(address, headers, is_host):
    with Client(f"{address}/collections?task=build", headers=headers) as client:
        assert any("on this machine" in box.label for box in client.all("text_input")) == is_host
