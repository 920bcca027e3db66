import time
from concurrent.futures import ThreadPoolExecutor

from recommender.locks import acquire_file_lock


def test_a_lock_whose_file_is_deleted_on_release_still_has_one_holder(tmp_path):
    holders, holder_counts = [], set()

    def hold_lock(index):
        with acquire_file_lock(tmp_path / "lock", delete=True):
            holders.append(index)
            time.sleep(0.001)
            holder_counts.add(len(holders))
            holders.remove(index)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(hold_lock, range(100)))
    assert holder_counts == {1}
    assert list(tmp_path.iterdir()) == []
