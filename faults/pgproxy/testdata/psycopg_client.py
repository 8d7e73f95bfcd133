"""Uses each part of the protocol that psycopg has, and prints what it saw."""
import os

import psycopg

with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as conn:
    for n in range(3):
        conn.execute("INSERT INTO t VALUES (%s)", [n], prepare=True)
    print("prepared", conn.execute("SELECT count(*) FROM pg_prepared_statements").fetchone())

    with conn.pipeline(), conn.transaction():
        conn.cursor().executemany("INSERT INTO t VALUES (%s)", [[10], [11]])
        print("pipeline", conn.execute("SELECT sum(n) FROM t").fetchone())
    try:
        with conn.pipeline():
            conn.execute("INSERT INTO t VALUES (1000)")
            conn.execute("SELECT 1 / 0").fetchone()
    except psycopg.Error as error:
        print("aborted", error.sqlstate)

    with conn.cursor().copy("COPY t FROM STDIN") as copy:
        copy.write_row([100])
    with conn.cursor().copy("COPY (SELECT n FROM t ORDER BY n) TO STDOUT") as copy:
        print("copied", [row[0] for row in copy.rows()])

    with conn.transaction(), conn.cursor(name="c", binary=True) as cursor:
        print("cursor", cursor.execute("SELECT n FROM t ORDER BY n").fetchmany(2))

    conn.add_notify_handler(lambda notify: print("notified", notify.payload))
    conn.execute(f"LISTEN c{os.getpid()}")
    conn.execute(f"NOTIFY c{os.getpid()}, 'hello'")

    conn.add_notice_handler(lambda _: conn.cancel())
    try:
        conn.execute("DO 'BEGIN RAISE NOTICE ''begun''; PERFORM pg_sleep(60); END'")
    except psycopg.Error as error:
        print("cancelled", error.sqlstate)
