"""The fix for a provider that honours keys: every attempt carries the same one."""
import json
import os
import sqlite3
import urllib.request

db = sqlite3.connect(os.environ["STATE_DIR"] + "/shop.db", isolation_level=None)
db.execute("CREATE TABLE IF NOT EXISTS refunds (job TEXT PRIMARY KEY, status TEXT)")


def refund(job):
    if db.execute("SELECT 1 FROM refunds WHERE job = ?", [job]).fetchone():
        return
    print("refunding", job, flush=True)
    request = urllib.request.Request(
        os.environ["API_URL"] + "/effects",
        data=json.dumps({"job": job, "amount": 2500}).encode(),
        headers={"Content-Type": "application/json", "Idempotency-Key": "refund-" + job},
    )
    urllib.request.urlopen(request, timeout=10)
    db.execute("INSERT OR REPLACE INTO refunds VALUES (?, 'done')", [job])


refund("order-17")
