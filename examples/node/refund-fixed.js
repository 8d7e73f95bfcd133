// Pays each refund at most once, although the provider takes no idempotency key.
// A refund is "unknown" from before its request until there is proof that it was paid.
import pg from "pg";

const db = new pg.Client(process.env.DATABASE_URL);
await db.connect();

async function provider(path, options) {
  const response = await fetch(process.env.API_URL + path, options);
  if (!response.ok) throw new Error(`the provider answered ${response.status}`);
  return response.json();
}

async function pay(job, cents, marker) {
  await provider("/effects", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ job, cents, marker }),
  });
}

async function wasPaid(job, marker) {
  const query = new URLSearchParams({ job });
  for (;;) {
    const page = await provider(`/effects?${query}`);
    if (page.data.some((effect) => effect.marker === marker && effect.status === "succeeded")) return true;
    if (!page.has_more) return false;
    query.set("after", page.data.at(-1).id);
  }
}

const open = await db.query("SELECT job, cents FROM refunds WHERE status <> 'done'");
for (const { job, cents } of open.rows) {
  const marker = `refund:${job}`;
  // Only one process ever wins this update, and only the winner sends.
  const claim = await db.query("UPDATE refunds SET status = 'unknown' WHERE job = $1 AND status = 'pending'", [job]);
  if (claim.rowCount === 1) {
    await pay(job, cents, marker);
  } else if (!(await wasPaid(job, marker))) {
    continue; // The request may still be on its way, so a person decides.
  }
  await db.query("UPDATE refunds SET status = 'done' WHERE job = $1", [job]);
}
await db.end();
