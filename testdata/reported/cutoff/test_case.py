import sqlite3
from datetime import datetime, timedelta, timezone


def expire(db):
    return db.execute("delete from job where queued < strftime('%Y-%m-%d %H:%M:%S', 'now', '-1 day')").rowcount


def test_a_job_at_the_cutoff_stays():
    db = sqlite3.connect(":memory:")
    db.execute("create table job (queued text)")
    cutoff = datetime.now(timezone.utc) - timedelta(days=1)
    db.execute("insert into job values (?)", (cutoff.strftime("%Y-%m-%d %H:%M:%S"),))
    assert expire(db) == 0
    db.close()
