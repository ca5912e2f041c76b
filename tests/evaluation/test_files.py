import io
import struct
import tracemalloc
import zipfile

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given, strategies as st

from crossbits.evaluation import evaluate, make_split, read_features, tune
from crossbits.evaluation.reading import files
from crossbits.evaluation.reading.files import holds_features
from crossbits.utils.messages import hint_of

RNG = np.random.default_rng(0)
IMAGES, TEXTS, CLASSES = RNG.random((30, 10)), RNG.random((30, 20)), np.arange(30) % 3
ONE_HOT = np.eye(3)[CLASSES]
MULTI_HOT = np.maximum(ONE_HOT, RNG.random((30, 3)) < 0.3)
LABELS = {
    "from 0": CLASSES[:, None],
    "from 1": CLASSES[:, None] + 1.0,
    "one-hot": ONE_HOT,
    "signed": 2 * ONE_HOT - 1,
    "multi-hot": MULTI_HOT.astype(np.uint8),
}


pytestmark = pytest.mark.usefixtures("in_this_process")


@pytest.fixture
def real_child(in_this_process, monkeypatch):
    monkeypatch.setattr(files, "_run_child", in_this_process)


def npz(**variables):
    file = io.BytesIO()
    np.savez_compressed(
        file, **{k: v.toarray() if scipy.sparse.issparse(v) else v for k, v in variables.items()}
    )
    return file.getvalue()


def v5(compress=True, **variables):
    file = io.BytesIO()
    for name, value in variables.items():
        if isinstance(value, list):
            variables[name] = np.fromiter(value, dtype=object)
    scipy.io.savemat(file, variables, do_compression=compress)
    return file.getvalue()


def v73(**variables):
    """HDF5 as MATLAB writes it: a 512-byte header, axes reversed, cells by reference, sparse by column."""

    def write(group, name, value):
        if isinstance(value, list):
            parts = [
                write(root.require_group("#refs#"), f"{name}{i}", part).ref for i, part in enumerate(value)
            ]
            node, kind = group.create_dataset(name, data=[parts], dtype=h5py.ref_dtype), "cell"
        elif isinstance(value, str):
            node, kind = (
                group.create_dataset(name, data=[[ord(letter)] for letter in value], dtype="u2"),
                "char",
            )
        elif scipy.sparse.issparse(value):
            node, kind = group.create_group(name), "double"
            node.update(data=value.data, ir=value.indices.astype("u8"), jc=value.indptr.astype("u8"))
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
        else:
            node, kind = group.create_dataset(name, data=np.atleast_2d(value).T, compression="gzip"), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    file = io.BytesIO()
    with h5py.File(file, "w", userblock_size=512) as root:
        for name, value in variables.items():
            write(root, name, value)
    return b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + file.getvalue()[128:]


def standard(images=IMAGES, texts=TEXTS, labels=CLASSES):
    arrays = {"I": images, "T": texts, "L": labels}
    return {
        f"{stem}_{end}": rows[part]
        for stem, rows in arrays.items()
        for end, part in [("tr", slice(20)), ("te", slice(20, 30))]
    }


def assert_is_the_data(data, labels=ONE_HOT):
    assert np.array_equal(data.views[0], IMAGES)
    assert np.array_equal(data.views[1], TEXTS)
    assert np.array_equal(data.labels, labels)


def stored(rows, turned, sparse):
    rows = rows.T if turned else rows
    return scipy.sparse.csc_array(rows.astype(float)) if sparse else rows


WAYS = st.lists(st.tuples(st.booleans(), st.booleans()), min_size=3, max_size=3)


@given(st.sampled_from([npz, v5, v73]), st.sampled_from(list(LABELS)), WAYS)
def test_the_standard_layout_however_it_is_stored(save, form, ways):
    # I_te and T_tr are square, so only their other parts tell which way they lie.
    variables = standard(labels=LABELS[form])
    data = read_features(
        save(**{name: stored(rows, *ways["ITL".index(name[0])]) for name, rows in variables.items()})
    )
    assert_is_the_data(data, MULTI_HOT if form == "multi-hot" else ONE_HOT)
    assert data.test.tolist() == [False] * 20 + [True] * 10


@given(st.sampled_from([v5, v73]), st.sampled_from(list(LABELS)), st.sampled_from(["y", "Y", "gt"]), WAYS)
def test_the_cell_layout_however_it_is_stored(save, form, name, ways):
    images, texts, labels = (
        stored(rows, *way) for rows, way in zip((IMAGES, TEXTS, LABELS[form]), ways, strict=True)
    )
    data = read_features(save(X=[images, texts, images], **{name: labels}))
    assert_is_the_data(data, MULTI_HOT if form == "multi-hot" else ONE_HOT)
    assert (data.view_names, data.test) == (("view0", "view1", "view2"), None)


@pytest.mark.parametrize("save", [v5, v73])
@pytest.mark.parametrize("labels", [["ant", "bee", "camel"] * 10, [CLASSES, CLASSES]])
def test_labels_in_a_cell(save, labels):
    assert_is_the_data(read_features(save(data=[IMAGES.T, TEXTS.T], truelabel=labels)))


def test_the_other_known_layouts():
    renamed = {
        "XYL"["ITL".index(k[0])] + {"tr": "Train", "te": "Test"}[k[2:]]: v for k, v in standard().items()
    }
    with_database = {k.replace("_tr", "_db"): v for k, v in standard().items()}
    names = {"I_tr": "XDatabase", "T_tr": "YDatabase", "L_tr": "databaseL"}
    names |= {"I_te": "XTest", "T_te": "YTest", "L_te": "testL"}
    database = read_features(v5(**{names[k]: v for k, v in standard().items()}))
    assert_is_the_data(database)
    assert database.test.tolist() == [False] * 20 + [True] * 10
    whole = {"IAll": IMAGES, "YAll": TEXTS, "LAll": ONE_HOT}
    for variables in (renamed, with_database, whole, {"I_tr": IMAGES, "T_tr": TEXTS, "L_tr": CLASSES}):
        assert_is_the_data(read_features(v5(**variables)))


def three_sets(train, database):
    parts = {"tr": train, "db": database, "te": range(20, 30)}
    arrays = {"I": IMAGES, "T": TEXTS, "L": CLASSES}
    return {f"{stem}_{end}": arrays[stem][list(rows)] for stem in arrays for end, rows in parts.items()}


@pytest.mark.parametrize("save", [npz, v5, v73])
@pytest.mark.parametrize(
    ("train", "database"),
    [([17, 2, 9, 4, 11, 6, 1], range(20)), (range(7), range(7, 20)), (range(9), range(4, 20))],
    ids=["inside", "apart", "overlapping"],
)
def test_tr_is_trained_on_and_db_is_searched(save, train, database):
    data = read_features(save(**three_sets(train, database)))
    assert_is_the_data(data)
    split = make_split(data)
    assert (split.train.tolist(), split.database.tolist()) == (sorted(train), list(database))
    assert set(make_split(data, train_size=4).train) < set(train)


def test_scores_and_tuning_keep_to_tr_and_db():
    data = read_features(v5(**three_sets(range(12), range(20))))
    found = evaluate(
        data, ["ucmfh"], [4], runs=1, protocols=["unified", "per-modality"], metrics=["precision@20"]
    )
    assert {(one.protocol, one.train_size) for one in found} == {("subset", 12), ("subset-per-modality", 12)}
    assert [one.mean for one in found] == pytest.approx([np.mean(CLASSES[20:, None] == CLASSES[:20])] * 4)
    tuned = tune(data, "ucmfh", {"mu": [1]}, runs=1)
    assert (tuned.validation[0].train_size, tuned.test[0].train_size) == (9, 12)


def test_variables_may_lie_in_any_format_anywhere_under_a_folder(tmp_path, real_child):
    (tmp_path / "more" / "deep").mkdir(parents=True)
    np.save(tmp_path / "image.npy", IMAGES)
    with h5py.File(tmp_path / "more" / "words.h5", "w") as root:
        root["bow/text"], root["latest"] = TEXTS, h5py.SoftLink("/bow")
    (tmp_path / "more" / "deep" / "label.mat").write_bytes(v5(category=CLASSES))
    for name in ("README", "plot.png", "model.pkl"):
        (tmp_path / name).write_text("something else")
    assert holds_features(tmp_path)
    assert_is_the_data(read_features(tmp_path))


def test_namesakes_are_told_apart_by_their_place(tmp_path):
    for part, rows in (("train", slice(20)), ("test", slice(20, 30))):
        np.savez(tmp_path / part, image=IMAGES[rows], text=TEXTS[rows], labels=CLASSES[rows])
    with pytest.raises(ValueError, match="image may be test/image or train/image"):
        read_features(tmp_path)
    data = read_features(tmp_path, {key: f"train/{key}+test/{key}" for key in ("image", "text", "labels")})
    assert_is_the_data(data)
    assert data.test.sum() == 10


def test_an_unused_variable_with_a_row_for_each_item_is_named():
    file = v5(image=IMAGES, text=TEXTS, kind=CLASSES, vocabulary=np.arange(7))
    (note,) = read_features(file).notes
    assert "each item: kind." in note and "labels=kind" in note
    assert read_features(file, {"labels": "kind"}).notes == ()


def zipped(name):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, "content")
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "what"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 5\n", "a Git LFS pointer"),
        (b"\n<!DOCTYPE html><title>Sign in</title>", "a web page"),
        (b"\x80\x04}\x94.", "a pickle"),
        (zipped("features/data.pkl"), "a PyTorch pickle"),
        (zipped("wiki.mat"), "an archive"),
        (b"# Created by Octave 9.2.0", "in Octave's text format"),
        (b"0.5,0.25\r\n1,2\r\n", "plain text"),
    ],
    ids=range(8),
)
def test_a_file_is_called_what_it_is(content, what):
    with pytest.raises(ValueError, match=f"it is {what}"):
        read_features(content)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "flickr-iall.mat").write_bytes(v73(IAll=IMAGES))
    (tmp_path / "flickr-yall.mat").write_bytes(v5(YAll=scipy.sparse.csc_array(TEXTS)))
    (tmp_path / "flickr-lall.MAT").write_bytes(v5(LAll=MULTI_HOT))
    (tmp_path / "._flickr-iall.mat").write_bytes(b"macOS keeps a file's attributes here")
    (tmp_path / "README.txt").write_text("MIRFLICKR")
    return tmp_path


def test_a_folder_of_three_files_is_one_data_set(folder):
    assert holds_features(folder)
    assert_is_the_data(read_features(folder), MULTI_HOT)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("flickr-lall.MAT", v5(notes=CLASSES), "labels are missing"),
        ("flickr-lall.MAT", v5(LAll=MULTI_HOT)[:-20], "flickr-lall.MAT is damaged"),
        ("more-lall.mat", v5(LAll=ONE_HOT), "LAll may be flickr-lall/LAll or more-lall/LAll"),
        ("flickr-iall.mat", v73(IAll=np.zeros((30, 3, 8, 8))), "IAll must be a matrix.*pictures"),
    ],
    ids=["missing", "damaged", "twice", "pixels"],
)
def test_a_fault_in_a_folder_is_named(folder, name, content, message):
    (folder / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_features(folder)


def test_a_stray_mat_file_leaves_a_folder_of_pictures_one(tmp_path):
    (tmp_path / "imagelabels.mat").write_bytes(v5(labels=CLASSES))
    (tmp_path / "jpg").mkdir()
    (tmp_path / "jpg" / "1.jpg").touch()
    assert not holds_features(tmp_path)


NAMES = np.array(["année", "bee", "猫"])[CLASSES]


@pytest.mark.parametrize("dtype", [h5py.string_dtype(), h5py.string_dtype(length=8)])
def test_text_labels_in_hdf5(dtype):
    file = io.BytesIO()
    with h5py.File(file, "w") as root:
        root.update(image=IMAGES, text=TEXTS, nothing=h5py.Empty("f"))
        root.create_dataset("labels", data=np.char.encode(NAMES, "utf-8").tolist(), dtype=dtype)
    assert_is_the_data(read_features(file.getvalue()))


@pytest.mark.parametrize("test_names", [np.char.encode(NAMES, "utf-8"), np.char.ljust(NAMES, 9)])
def test_a_name_is_one_class_as_utf8_bytes_or_padded(test_names):
    assert_is_the_data(read_features(npz(**standard(labels=NAMES) | {"L_te": test_names[20:]})))


def with_v5_object(matlab_class):
    def element(tag, data):
        return struct.pack("<II", tag, len(data)) + data + bytes(-len(data) % 8)

    names = b"".join(element(1, text.encode()) for text in ("labels", "MCOS", matlab_class))
    return v5(image=IMAGES, text=TEXTS) + element(
        14, element(6, struct.pack("<II", 17, 0)) + names + element(14, b"")
    )


def with_v73_object(matlab_class):
    file = io.BytesIO(v73(image=IMAGES, text=TEXTS))
    with h5py.File(file, "r+") as root:
        root["labels"] = np.uint32([[0xDD000000, 2, 1, 1, 1, 1]])
        root["labels"].attrs.update(MATLAB_class=np.bytes_(matlab_class), MATLAB_object_decode=3)
    return file.getvalue()


@pytest.mark.parametrize("save", [with_v5_object, with_v73_object])
@pytest.mark.parametrize("matlab_class", ["categorical", "string"])
def test_labels_of_a_newer_matlab_class_are_not_dropped(save, matlab_class):
    with pytest.raises(ValueError, match=rf"labels holds a MATLAB {matlab_class}.*cellstr\(labels\)"):
        read_features(save(matlab_class))
    assert read_features(save(matlab_class), {"labels": "none"}).labels is None


def test_a_sparse_view_may_come_from_scipy_as_coo(monkeypatch):
    load = scipy.io.loadmat
    monkeypatch.setattr(
        scipy.io,
        "loadmat",
        lambda file, **options: {
            k: v.tocoo() if scipy.sparse.issparse(v) else v for k, v in load(file, **options).items()
        },
    )
    assert_is_the_data(read_features(v5(image=IMAGES, text=scipy.sparse.csc_array(TEXTS), y=CLASSES)))


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (lambda: dict.fromkeys(["image", "text", "y"], np.arange(100_000)), "100,000 different labels"),
        (
            lambda: {"image": IMAGES, "text": scipy.sparse.eye_array(2_000, 10**6).tocsc()},
            "limit is 8,000 MB",
        ),
        (
            lambda: {"image": IMAGES, "text": TEXTS, "y": [np.array([1, 2], object)] * 30},
            "y must be a matrix",
        ),
    ],
)
def test_a_whole_file_is_not_called_damaged(variables, message):
    with pytest.raises(ValueError, match=message) as refusal:
        read_features(v5(**variables()))
    assert "damaged" not in str(refusal.value)


def test_plain_pairs_need_no_labels(tmp_path):
    groups = np.arange(30) // 5
    (tmp_path / "pairs.npz").write_bytes(npz(image=IMAGES, text=TEXTS.T, groups=groups, is_test=groups == 2))
    data = read_features(tmp_path / "pairs.npz")
    assert (data.name, data.labels, data.views[1].shape) == ("pairs", None, (30, 20))
    assert (data.groups.tolist(), data.test.tolist()) == (groups.tolist(), (groups == 2).tolist())


def test_more_classes_than_items_are_not_taken_for_items():
    assert read_features(npz(image=IMAGES, text=TEXTS, labels=np.eye(30, 50))).labels.shape == (30, 50)


@pytest.mark.parametrize("save", [npz, v5, v73])
def test_an_unknown_layout_lists_its_variables_and_can_be_named(save):
    file = save(audio=IMAGES, words=TEXTS, kind=CLASSES)
    with pytest.raises(ValueError, match=r"not a known one.*audio \(30x10 .*as in image=A") as refusal:
        read_features(file)
    assert hint_of(refusal.value) == "--variable ROLE=NAME"
    data = read_features(file, {"sound": "audio", "text": "words", "labels": "kind"})
    assert_is_the_data(data)
    assert data.view_names == ("sound", "text")


def test_names_join_parts_and_leave_roles_out():
    file = v5(**standard())
    data = read_features(file, {"a": "I_te+I_tr", "b": "T_te+T_tr"})
    assert (data.test.sum(), data.labels) == (20, None)
    assert read_features(file, {"labels": "none"}).labels is None


def without(name):
    return {key: rows for key, rows in standard().items() if key != name}


@pytest.mark.parametrize("save", [npz, v5, v73])
@pytest.mark.parametrize(
    ("variables", "names", "message"),
    [
        (standard(texts=np.where(TEXTS[22, 4] == TEXTS, np.nan, TEXTS)), {}, r"T_te holds NaN.*\[2, 4\]"),
        (standard(labels=np.where(CLASSES == 2, np.nan, CLASSES)), {}, "L_tr holds NaN"),
        (standard(labels=IMAGES[:, 0]), {}, "L_tr holds fractions"),
        (standard() | {"I_tr": IMAGES[:19]}, {}, "rows do not match.*I_tr is 19x10"),
        (standard(texts=TEXTS[:29]), {}, "rows do not match.*T_te is 9x20"),
        (standard() | {"T_te": TEXTS[:10, :7]}, {}, "T_tr has 20 values an item"),
        ({"image": IMAGES, "text": IMAGES[:29]}, {}, "rows do not match"),
        ({"image": IMAGES[:, :3], "text": TEXTS[:29, :3], "y": ONE_HOT}, {}, "rows do not match"),
        ({"image": IMAGES.reshape(30, 5, 2), "text": TEXTS}, {}, "image must be a matrix"),
        (without("L_te"), {}, "labels are missing.*labels=none"),
        (without("T_te"), {}, "not a known one"),
        (standard(), {"image": "I"}, "image must name a variable.*I_tr"),
        (standard(), {"image": "I_tr"}, "two or more views"),
        (standard(), {"labels": "L_tr"}, r"every variable as TRAIN\+TEST"),
    ],
)
def test_a_fault_is_named(save, variables, names, message):
    with pytest.raises(ValueError, match=message):
        read_features(save(**variables), names)


def test_a_cell_without_labels_is_an_error():
    with pytest.raises(ValueError, match="labels are missing"):
        read_features(v5(X=[IMAGES, TEXTS]))


@given(st.sampled_from([npz, v5, v73]), st.floats(0, 0.95))
def test_a_file_cut_short_is_a_plain_error(save, share):
    file = save(**standard())
    with pytest.raises(ValueError, match="Cannot use the file"):
        read_features(file[: int(share * len(file))])


@pytest.mark.parametrize(
    ("old", "new"), [((9, 2400), (99, 2400)), ((30, 10), (30, 10**8)), ((6, 8, 6), (6, 8, 0x806))]
)
def test_a_damaged_v5_tag_is_a_plain_error(old, new, real_child):
    file = v5(compress=False, X=[IMAGES, TEXTS], y=CLASSES)
    with pytest.raises(ValueError, match="it is damaged"):
        read_features(file.replace(np.uint32(old).tobytes(), np.uint32(new).tobytes(), 1))


def test_a_struct_is_refused_unless_unused():
    file = v5(image=IMAGES, notes={"year": 2010}, text=TEXTS, labels=CLASSES)
    assert_is_the_data(read_features(file))
    with pytest.raises(ValueError, match="notes holds a struct"):
        read_features(file, {"labels": "notes"})


def test_pickled_objects_are_refused_unless_unused():
    with pytest.raises(ValueError, match="labels holds pickled objects"):
        read_features(npz(image=IMAGES, text=TEXTS, labels=CLASSES.astype(object)))
    assert_is_the_data(read_features(npz(image=IMAGES, text=TEXTS, labels=CLASSES, notes=np.array([{}]))))


def test_values_kept_in_another_file_are_not_followed(tmp_path):
    (tmp_path / "raw").write_bytes(IMAGES.tobytes())
    with h5py.File(tmp_path / "features.mat", "w") as root:
        root.create_dataset("image", IMAGES.shape, "f8", external=[(tmp_path / "raw", 0, IMAGES.nbytes)])
        root["text"] = TEXTS
    with pytest.raises(ValueError, match="stored in another file"):
        read_features(tmp_path / "features.mat")


@pytest.mark.parametrize(
    "save",
    [
        lambda big: npz(image=big, text=big),
        lambda big: v73(X=[big, big], y=CLASSES),
        lambda big: v5(image=scipy.sparse.csc_array(big), text=TEXTS),
    ],
)
def test_a_file_past_the_limit_is_refused_before_the_memory_is_spent(save):
    file = save(np.zeros((2_000, 1_000)))
    tracemalloc.start()
    with pytest.raises(ValueError, match="limit is 1 MB"):
        read_features(file, max_bytes=1_000_000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1_000_000


@pytest.mark.parametrize(
    "save", [lambda big: v5(X=[big, big], y=CLASSES), lambda big: v5(image=big, text=big)]
)
def test_a_v5_file_past_the_limit_costs_the_caller_no_memory(save, real_child):
    file = save(np.zeros((2_000, 1_000)))
    tracemalloc.start()
    with pytest.raises(ValueError, match="limit is 1 MB"):
        read_features(file, max_bytes=1_000_000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1_000_000


def test_the_public_files(shared_data):
    wiki = read_features(shared_data / "wiki" / "wiki.mat")
    assert ([view.shape for view in wiki.views], wiki.test.sum()) == ([(2866, 128), (2866, 10)], 693)
    digits = read_features(shared_data / "handwritten" / "Handwritten.mat")
    assert (len(digits.views), digits.labels.sum(axis=0).tolist()) == (6, [200] * 10)
