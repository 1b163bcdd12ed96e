import time
from concurrent import futures


def test_a_slow_job_is_still_pending():
    with futures.ThreadPoolExecutor(1) as pool:
        job = pool.submit(time.sleep, 0.2)
        done, pending = futures.wait([job], timeout=0.02)
        assert pending == {job}
