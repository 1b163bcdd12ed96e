import sqlite3


def test_questions_keep_their_order():
    db = sqlite3.connect(":memory:")
    db.execute("create table question (id integer primary key, position integer, text text)")
    db.executemany("insert into question (position, text) values (?, ?)", [(0, "why"), (0, "how")])
    assert db.execute("select text from question order by position").fetchall() == [("why",), ("how",)]
    db.close()
