// Prints "JOB STATUS" for each refund.
import pg from "pg";

const db = new pg.Client(process.env.DATABASE_URL);
await db.connect();
for (const { job, status } of (await db.query("SELECT job, status FROM refunds")).rows) {
  console.log(job, status);
}
await db.end();
