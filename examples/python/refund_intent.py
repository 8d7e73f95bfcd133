"""The fix for a provider that ignores keys: send once, then find out or ask a person."""
import json
import os
import sqlite3
import urllib.request

db = sqlite3.connect(os.environ["STATE_DIR"] + "/shop.db", isolation_level=None)
db.execute("CREATE TABLE IF NOT EXISTS refunds (job TEXT PRIMARY KEY, status TEXT)")


def call(path, body=None):
    request = urllib.request.Request(
        os.environ["API_URL"] + path,
        data=body and json.dumps(body).encode(),
        headers={"Content-Type": "application/json"},
    )
    return json.load(urllib.request.urlopen(request, timeout=10))


def happened(job, marker):
    after = ""
    while True:
        page = call(f"/effects?job={job}&after={after}")
        if any(effect["marker"] == marker for effect in page["data"]):
            return True
        if not page["has_more"]:
            return False
        after = page["data"][-1]["id"]


def refund(job):
    marker = "refund-" + job
    # Only whoever creates the row sends the request, so it is sent at most once.
    if db.execute("INSERT OR IGNORE INTO refunds VALUES (?, 'pending')", [job]).rowcount:
        call("/effects", {"job": job, "amount": 2500, "marker": marker})
        status = "done"
    else:
        # Finding nothing proves nothing: the request may still be on its way.
        status = "done" if happened(job, marker) else "unknown"
    db.execute("UPDATE refunds SET status = ? WHERE job = ? AND status != 'done'", [status, job])


refund("order-17")
