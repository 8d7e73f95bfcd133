"""Prints what the refund scripts have stored, for --records."""
import os
import sqlite3

db = sqlite3.connect(os.environ["STATE_DIR"] + "/shop.db")
for job, status in db.execute("SELECT job, status FROM refunds"):
    print(job, status)
