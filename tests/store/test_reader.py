import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.pictures import picture, write_photos

import cbir_faiss as cbir


def test_copies_and_verify_during_refreshes(photos, album):
    def edit():
        for round_number in range(25):
            for number in range(6):
                picture(100 + 6 * round_number + number).save(album / f"{number:04}.png")
            photos.refresh()

    shutil.copy(album / "trip/0006.png", album / "copy.png")
    photos.refresh(), photos.duplicates()
    with ThreadPoolExecutor(1) as pool:
        editing, rounds = pool.submit(edit), 0
        while not editing.done():
            assert (len(photos.duplicates()), photos.verify()) == (1, [])
            rounds += 1
        editing.result()
    assert rounds > 1


def test_an_open_handle_follows_an_index_that_is_made_anew(photos, album):
    assert photos.thumbnail(photos.search(picture(1))[0])
    cbir.ImageIndex.drop(photos.path)
    with pytest.raises(cbir.IndexNotFoundError):
        len(photos)
    write_photos(album / "new", [70])
    cbir.ImageIndex.update(photos.path, album / "new", initial="sch")
    assert (photos.methods, len(photos)) == (["sch"], 1) and photos.thumbnail(photos.search(picture(1))[0])
