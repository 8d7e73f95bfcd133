// Uses each part of the protocol that node-postgres has, and prints what it saw.
const { once } = require("node:events");
const { Client } = require("pg");

async function main() {
  const [client, other] = [0, 1].map(() => new Client(process.env.DATABASE_URL));
  await Promise.all([client.connect(), other.connect()]);

  for (const n of [1, 2, 3]) {
    await client.query({ name: "add", text: "INSERT INTO t VALUES ($1)", values: [n] });
  }
  const results = await client.query("BEGIN; INSERT INTO t VALUES (4); COMMIT");
  console.log("simple", results.map((result) => result.command).join());
  await client.query("SELECT 1 / $1", [0]).catch((error) => console.log("failed", error.code));

  // A row limit makes the driver read a suspended portal, with Flush in place of Sync.
  const paged = await client.query({ text: "SELECT n FROM t ORDER BY n", rows: 3 });
  console.log("paged", paged.rows.map((row) => row.n).join());

  await client.query(`LISTEN c${process.pid}`);
  const [[notification]] = await Promise.all([
    once(client, "notification"),
    other.query(`NOTIFY c${process.pid}, 'hello'`),
  ]);
  console.log("notified", notification.payload);
  await Promise.all([client.end(), other.end()]);
}

main();
