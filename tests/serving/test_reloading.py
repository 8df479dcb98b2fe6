"""New versions of the models, while the endpoint serves."""

import gc
import shutil
import weakref

import raywe
from raywe.config.serve import ServeJob
from raywe.serving.decoding import Decoder


def test_only_a_good_new_version_replaces_the_old(connect, planted, tmp_path):
    folder = tmp_path / "model"
    planted().save(folder)
    client = connect([str(folder)])
    assert client.catalog.refresh() is None
    newer = {"words": (["cat", "dog"], ["minou", "toutou"])}
    planted(**newer, verdict="failed").save(folder)
    assert client.catalog.refresh() == "refused"
    planted(**newer).save(folder)
    next(folder.glob("data-*/target.npy")).write_bytes(b"cut short")
    assert client.catalog.refresh() == "refused"
    shutil.rmtree(folder)
    assert client.catalog.refresh() is None
    assert client.translate("cat")["translatedText"] == "chat"
    planted(**newer).save(folder)
    assert client.catalog.refresh() == "loaded"
    assert client.translate("cat")["translatedText"] == "minou"


def test_old_versions_are_freed_without_the_collector(connect, planted, translator, tmp_path):
    """A replica's first models are frozen, so a cycle among them would never be collected."""
    planted().save(tmp_path / "words")
    raywe.load(translator).save(tmp_path / "sentences")
    decoder = Decoder(ServeJob(models=[tmp_path / "sentences"], device="cpu"), threads=1)
    client = connect([str(tmp_path / "words"), str(tmp_path / "sentences")], decoder)
    gc.disable()
    try:
        client.translate("the cat", alternatives=1)
        client.translate("der hund", source="de")
        alignment = client.catalog.current.dictionaries["en", "fr"].alignment
        model = decoder.models.current["de", "fr"]
        old = [*map(weakref.ref, (alignment.source, alignment.retriever, *model.members))]
        model.save(tmp_path / "sentences")
        del alignment, model
        assert client.catalog.refresh() == decoder.models.refresh() == "loaded"
        assert [one() for one in old] == [None] * 3
    finally:
        gc.enable()
