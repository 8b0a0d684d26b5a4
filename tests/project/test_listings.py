"""Names are found in any letter case, without listing a busy folder for each look."""

import os
import time
from types import SimpleNamespace

import pytest

from agentsrv.project import listings


@pytest.mark.parametrize("spelling", ["edasprof.prf", "EDASPROF.PRF"])
def test_a_new_profile_in_a_busy_folder_is_found_at_once(tmp_path, spelling):
    for number in range(500):
        (tmp_path / f"{number}.txt").touch()
    assert listings.rare_file_in(str(tmp_path), "edasprof.prf") is None
    (tmp_path / spelling).touch()
    assert listings.rare_file_in(str(tmp_path), "edasprof.prf") == str(tmp_path / spelling)


def test_a_profile_is_found_in_any_case_until_it_is_removed(tmp_path):
    (tmp_path / "EdasProf.prf").touch()
    assert listings.rare_file_in(str(tmp_path), "edasprof.prf") == str(tmp_path / "EdasProf.prf")
    (tmp_path / "EdasProf.prf").unlink()
    assert listings.rare_file_in(str(tmp_path), "edasprof.prf") is None


def test_a_new_name_in_unusual_case_is_soon_seen_however_large_the_folder(tmp_path, monkeypatch):
    for number in range(2000):
        (tmp_path / f"{number}.txt").touch()
    assert listings.file_in(str(tmp_path), "sales.mas") is None
    (tmp_path / "Sales.MAS").touch()
    later = time.time() + listings.SETTLED_SECONDS
    monkeypatch.setattr(listings, "time", SimpleNamespace(time=lambda: later))
    assert listings.file_in(str(tmp_path), "sales.mas") == str(tmp_path / "Sales.MAS")


def test_a_new_profile_is_seen_although_its_folder_was_given_its_old_time(tmp_path):
    """As by `rsync -a` or `tar`."""
    os.utime(tmp_path, (1, 1))
    assert listings.rare_file_in(str(tmp_path), "edasprof.prf") is None
    (tmp_path / "edasprof.prf").touch()
    os.utime(tmp_path, (1, 1))
    assert listings.rare_file_in(str(tmp_path), "edasprof.prf") == str(tmp_path / "edasprof.prf")


def test_a_change_within_one_whole_second_time_stamp_is_seen(tmp_path, monkeypatch):
    status = SimpleNamespace(st_ctime=int(time.time() - 0.5))
    monkeypatch.setattr(listings, "os", SimpleNamespace(**vars(os) | {"stat": lambda _: status}))
    assert listings.file_in(str(tmp_path), "sales.mas") is None
    (tmp_path / "Sales.MAS").touch()
    assert listings.file_in(str(tmp_path), "sales.mas") == str(tmp_path / "Sales.MAS")
