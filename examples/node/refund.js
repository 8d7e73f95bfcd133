// Pays each pending refund, and marks it done. If anything comes between the two,
// the next start pays again.
import pg from "pg";

const db = new pg.Client(process.env.DATABASE_URL);
await db.connect();

const pending = await db.query("SELECT job, cents FROM refunds WHERE status = 'pending'");
for (const { job, cents } of pending.rows) {
  const response = await fetch(`${process.env.API_URL}/effects`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ job, cents }),
  });
  if (!response.ok) throw new Error(`the provider answered ${response.status}`);
  await db.query("UPDATE refunds SET status = 'done' WHERE job = $1", [job]);
}
await db.end();
